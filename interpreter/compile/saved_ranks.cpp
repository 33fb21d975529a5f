#include "interpreter/compile/saved_ranks.h"

#include <array>
#include <set>

#include "frontend/data/random.h"
#include "interpreter/compile/loader.h"
#include "interpreter/fingerprint.h"
#include "ir/text.h"
#include "ir/text/syntax.h"
#include "passes/load_time.h"
#include "passes/pipeline.h"

namespace pirogue {
namespace {

// Each attribute lists, for every op of that kind, its name and then its type and sharding.
struct PortKind {
  OpKind kind;
  const char* op;
  const char* attribute;
};
constexpr std::array<PortKind, 3> kPortKinds = {{{OpKind::Data, "data", "inputs"},
                                                 {OpKind::State, "state", "states"},
                                                 {OpKind::Fetch, "fetch", "outputs"}}};

const Op& origin_in(const Module& saved) {
  const std::vector<const Op*> found = ops_of(saved, OpKind::Origin);
  if (found.empty()) {
    fail_at(saved.source, "this is the program of rank {} alone, with no `origin` op; run the global program",
            saved.rank.value_or(0));
  }
  return *found[0];
}

void add_port(Module& interface, const char* op_name, const std::string& name,
              const std::string& description) {
  text::Lexer lexer(description, {});
  const ValueId id = interface.add_value(text::read_type(lexer));
  Value& value = interface.value(id);
  if (!interface.meshes.empty()) {
    value.sharding = text::read_sharding(lexer, interface.meshes);
    check_sharding(*value.sharding, value.type);
  }
  Op op;
  op.name = op_name;
  op.def = find_op(op_name);
  op.attrs = {{"name", name}};
  op.location = interface.source;
  (op.is(OpKind::Fetch) ? op.operands : op.results) = {id};
  interface.body.ops.push_back(std::move(op));
}

// By value, the name of a weight that it is computed from at load. Empty if there is none, or if a weight
// that it needs is not at hand.
Strings weights_behind(const Module& module) {
  std::vector<bool> known = find_load_time_values(module);
  Strings names(module.values.size());
  walk(module.body, [&](const Op& op) {
    std::string name = op.is(OpKind::Parameter) ? op.attrs.string("name") : "";
    bool is_at_hand = !op.is(OpKind::Parameter) || module.weights.contains(name);
    for (const ValueId input : op.inputs()) {
      is_at_hand &= known[input];
      if (name.empty()) name = names[input];
    }
    for (const ValueId id : op.results) {
      known[id] = known[id] && is_at_hand && module.type(id).is_static();
      if (known[id]) names[id] = name;
    }
  });
  return names;
}

}  // namespace

std::optional<Op> origin_op(const Module& global) {
  const auto has_offsets = [](const Value& value) { return !value.type.lod.empty(); };
  if (std::any_of(global.values.begin(), global.values.end(), has_offsets)) return std::nullopt;
  Op origin;
  origin.name = "origin";
  origin.def = find_op(origin.name);
  origin.location = global.source;
  origin.attrs = {{"fingerprint", fingerprint(print_module(global) + fingerprint_of_weights(global))}};
  for (const PortKind& kind : kPortKinds) {
    Strings ports;
    for (const Op* op : ops_of(global, kind.kind)) {
      const Value& value = global.value(op->results.empty() ? op->operands[0] : op->results[0]);
      ports.push_back(op->attrs.string("name"));
      ports.push_back(to_string(value.type) + (value.sharding ? " " + to_string(*value.sharding) : ""));
    }
    origin.attrs.set(kind.attribute, ports);
  }
  // What `--input random` draws depends on ops that a rank may not have.
  Ints ranges;
  for (const Op* data : ops_of(global, OpKind::Data)) {
    const Range range = random_range(global, *data);
    ranges.insert(ranges.end(), {range.begin, range.end});
  }
  origin.attrs.set("random_ranges", ranges);
  return origin;
}

Op required_origin_op(const Module& global) {
  if (std::optional<Op> origin = origin_op(global)) return std::move(*origin);
  fail_at(global.source, "it has sequence offsets, which no file keeps, so its ranks cannot be saved to run");
}

Module program_of_rank(Module global, const Op& origin, int rank) {
  run_passes(Stage::Partition, Stage::Partition, global, {.rank = rank});
  global.body.ops.push_back(origin);
  return global;
}

void keep_own_weights(Module& local) {
  // Ranks that are threads share the weights of one name, so a shard's name has its rank.
  std::map<ValueId, std::string> shards;
  decltype(local.weights) weights;
  const Strings behind = weights_behind(local);
  Values values;
  walk(std::as_const(local.body), [&](const Op& op) {
    if (!op.is(OpKind::Parameter) && op.name != "local_part") return;
    const ValueId id = op.results[0];
    const std::optional<Sharding>& sharding = local.value(id).sharding;
    if (op.is(OpKind::Parameter) && (!sharding || sharding->is_replicated())) return;
    const std::string& weight = behind[id];
    if (weight.empty()) return;
    std::string name = fmt::format("{}@{}", weight, *local.rank);
    while (weights.contains(name) || local.weights.contains(name)) name += "'";
    weights[shards[id] = name];
    values.push_back(id);
  });
  const std::vector<Tensor> tensors = load_values(local, values, tuned_cpu_kernels(), 1);
  for (size_t i = 0; i < values.size(); ++i) weights[shards[values[i]]] = tensors[i];

  std::set<ValueId> fetched;
  for (const Op* op : ops_of(local, OpKind::Fetch)) fetched.insert(op->operands[0]);
  for (const auto& [id, name] : shards) {
    if (!fetched.contains(id)) local.value(id).sharding.reset();
  }
  // An output keeps its sharding, which a parameter that is a shard already must not have.
  walk(local.body, [&](Op& op) {
    if (op.results.empty() || !shards.contains(op.results[0]) || fetched.contains(op.results[0])) return;
    op.name = "parameter";
    op.def = find_op(op.name);
    op.operands.clear();
    op.attrs = {{"name", shards.at(op.results[0])}};
  });
  remove_dead_ops(local);

  weights.merge(local.weights);
  local.weights.clear();
  walk(std::as_const(local.body), [&](const Op& op) {
    if (takes_weight(op)) local.weights.insert(weights.extract(op.attrs.string("name")));
  });
}

std::string saved_fingerprint(const Module& saved) { return origin_in(saved).attrs.string("fingerprint"); }

Module interface_of(const Module& saved) {
  const Op& origin = origin_in(saved);
  Module interface;
  interface.source = saved.source;
  interface.meshes = saved.meshes;
  located(saved.source, "origin", [&] {
    for (const PortKind& kind : kPortKinds) {
      const Strings& ports = origin.attrs.strings(kind.attribute);
      if (ports.size() % 2 != 0) fail("`{}` must be pairs of a name and a type", kind.attribute);
      for (size_t i = 0; i < ports.size(); i += 2) add_port(interface, kind.op, ports[i], ports[i + 1]);
    }
  });
  const Ints& ranges = origin.attrs.ints("random_ranges");
  for (size_t i = 0; 2 * i + 1 < ranges.size() && i < interface.body.ops.size(); ++i)
    interface.body.ops[i].attrs.set("random_range", Ints{ranges[2 * i], ranges[2 * i + 1]});
  return interface;
}

void check_against_interface(const Module& saved, const Module& interface) {
  for (const PortKind& kind : kPortKinds) {
    std::map<std::string, Type> held;
    for (const Op* op : ops_of(saved, kind.kind))
      held[op->attrs.string("name")] = saved.type(op->results.empty() ? op->operands[0] : op->results[0]);
    for (const Op* op : ops_of(interface, kind.kind)) {
      const Value& value = interface.value(op->results.empty() ? op->operands[0] : op->results[0]);
      Type expected = value.type;
      if (value.sharding && value.sharding->mesh->position_of(*saved.rank) < 0 && expected.is_static())
        continue;
      if (value.sharding && expected.is_static())
        expected.shape = shape_of(*box_of(expected.shape, *value.sharding, *saved.rank));
      const auto found = held.extract(op->attrs.string("name"));
      if (found && found.mapped() == expected) continue;
      fail_at(saved.source, "by its `origin` op, it must have the {} '{}' as {}", kind.op,
              op->attrs.string("name"), to_string(expected));
    }
    if (!held.empty())
      fail_at(saved.source, "its `origin` op does not give it the {} '{}'", kind.op, held.begin()->first);
  }
}

}  // namespace pirogue
