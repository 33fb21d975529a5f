#include "interpreter/saved_ranks.h"

#include <array>
#include <set>

#include "interpreter/fingerprint.h"
#include "interpreter/pieces.h"
#include "ir/text.h"
#include "ir/text/syntax.h"
#include "kernels/kernel.h"

namespace pirogue {
namespace {

// Each attribute lists, for every op of that kind, its name and then its type and sharding.
struct PortKind {
  const char* op;
  const char* attribute;
};
constexpr std::array<PortKind, 3> kPortKinds = {
    {{"data", "inputs"}, {"state", "states"}, {"fetch", "outputs"}}};

const Op& origin_in(const Module& saved) {
  const std::vector<const Op*> found = ops_named(saved, "origin");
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
  (op.name == "fetch" ? op.operands : op.results) = {id};
  interface.body.ops.push_back(std::move(op));
}

// Computes the values that depend on weights and constants alone.
class WeightEvaluator {
 public:
  explicit WeightEvaluator(const Module& module) : module_(module), makers_(module.values.size()) {
    walk(module.body, [&](const Op& op) {
      const Values inputs = op.inputs();
      const auto is_known = [&](ValueId id) { return makers_[id] != nullptr; };
      const bool is_weight = op.name == "parameter" && module.weights.contains(op.attrs.string("name"));
      const bool follows = !op.def->has(kStructural) && !op.def->has(kCommunication) &&
                           op.attr_operands.empty() &&
                           (op.name == "constant" || op.name == "full" || !inputs.empty()) &&
                           std::all_of(inputs.begin(), inputs.end(), is_known);
      for (const ValueId id : op.results) {
        if ((is_weight || follows) && module.type(id).is_static()) makers_[id] = &op;
      }
    });
  }

  // The name of a weight that `id` is computed from; empty if it is not such a value.
  std::string weight_behind(ValueId id) const {
    const Op* op = makers_[id];
    if (op == nullptr) return {};
    if (op->name == "parameter") return op->attrs.string("name");
    for (const ValueId input : op->inputs()) {
      if (std::string name = weight_behind(input); !name.empty()) return name;
    }
    return {};
  }

  Tensor compute(ValueId id) {
    const Op& op = *makers_[id];
    if (op.name == "parameter") return own_part(module_.weights.find(op.attrs.string("name"))->second, id);
    std::vector<Tensor> operands;
    for (const ValueId operand : op.operands)
      operands.push_back(operand == kNoValue ? Tensor() : compute(operand));
    const size_t index = std::find(op.results.begin(), op.results.end(), id) - op.results.begin();
    return located(op.location, op.name, [&] {
      return evaluate(tuned_cpu_kernels(), signature_of(module_, op), operands, pool_)[index];
    });
  }

 private:
  Tensor own_part(const Tensor& weight, ValueId id) {
    const Value& value = module_.value(id);
    if (!value.sharding) return aligned(weight);
    const Move move(value.global_shape, Sharding::replicated(value.sharding->mesh, value.type.rank()),
                    {*value.sharding});
    Tensor part(value.type.dtype, value.type.shape);
    cpu::Assembly(move, part.dtype(), *module_.rank).run_local(weight.data(), part.data(), pool_);
    return part;
  }

  const Module& module_;
  std::vector<const Op*> makers_;  // by value; null for one that depends on the run
  cpu::ThreadPool pool_{1};
};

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
    for (const Op* op : ops_named(global, kind.op)) {
      const Value& value = global.value(op->results.empty() ? op->operands[0] : op->results[0]);
      ports.push_back(op->attrs.string("name"));
      ports.push_back(to_string(value.type) + (value.sharding ? " " + to_string(*value.sharding) : ""));
    }
    origin.attrs.set(kind.attribute, ports);
  }
  origin.attrs.set("random_ranges", Ints{});
  return origin;
}

void keep_own_weights(Module& local) {
  // Ranks that are threads share the weights of one name, so a shard's name has its rank.
  std::map<ValueId, std::string> shards;
  decltype(local.weights) weights;
  WeightEvaluator evaluator(local);
  walk(std::as_const(local.body), [&](const Op& op) {
    if (op.name != "parameter" && op.name != "local_part") return;
    const ValueId id = op.results[0];
    const std::optional<Sharding>& sharding = local.value(id).sharding;
    if (op.name == "parameter" && (!sharding || sharding->is_replicated())) return;
    const std::string weight = evaluator.weight_behind(id);
    if (weight.empty()) return;
    std::string name = fmt::format("{}@{}", weight, *local.rank);
    while (weights.contains(name) || local.weights.contains(name)) name += "'";
    weights[shards[id] = name] = evaluator.compute(id);
  });

  std::set<ValueId> fetched;
  for (const Op* op : ops_named(local, "fetch")) fetched.insert(op->operands[0]);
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
    if (op.name == "parameter") local.weights.insert(weights.extract(op.attrs.string("name")));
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
    for (const Op* op : ops_named(saved, kind.op))
      held[op->attrs.string("name")] = saved.type(op->results.empty() ? op->operands[0] : op->results[0]);
    for (const Op* op : ops_named(interface, kind.op)) {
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
