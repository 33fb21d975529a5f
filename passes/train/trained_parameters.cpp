#include "passes/train/trained_parameters.h"

#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "ir/ops/support.h"
#include "ir/states.h"
#include "ir/support/suggest.h"
#include "passes/expansion.h"

namespace pirogue {
namespace {

// A loop's values may depend on any of its others, so all that a region yields counts.
void mark_reached(const Module& module, const Block& block, std::vector<bool>& reached) {
  for (auto op = block.ops.rbegin(); op != block.ops.rend(); ++op) {
    const bool passes =
        op->is(OpKind::Yield) || std::ranges::any_of(op->results, [&](ValueId id) { return reached[id]; });
    if (!passes || op->def->has(kStopsGradient)) continue;
    for (const Block& region : op->regions) mark_reached(module, region, reached);
    for (size_t i = 0; i < op->operands.size(); ++i) {
      const ValueId id = op->operands[i];
      const bool is_statistic = op->def->fuses_as == FusesAs::BatchNorm && (i == 1 || i == 2);
      if (id != kNoValue && is_float(module.type(id).dtype) && !is_statistic) reached[id] = true;
    }
  }
}

// A rank holds one box of a state. So if a parameter is only reshaped, to be split by heads for instance, the
// state has that shape. This gives the ops from the parameter to the value that the state stands for.
std::vector<Op*> way_to_state(const Module& module, Op& parameter, const std::vector<Op*>& sole_readers) {
  std::vector<Op*> way = {&parameter};
  size_t kept = 1;
  for (Op* next = sole_readers[parameter.results[0]]; next != nullptr;
       next = sole_readers[next->results[0]]) {
    if (next->name != "cast" && next->name != "reshape") break;
    const Value& result = module.value(next->results[0]);
    if (!result.type.is_static() || !is_float(result.type.dtype) || result.type.rank() == 0) break;
    if (byte_size(result.type.dtype) < byte_size(module.type(next->operands[0]).dtype)) break;
    way.push_back(next);
    if (result.sharding || result.type.shape == module.type(way[kept - 1]->results[0]).shape)
      kept = way.size();
  }
  way.resize(module.type(parameter.results[0]).rank() > 0 ? kept : 1);
  return way;
}

// `exact` has the f32 state of each value that is rounded from one. What the program widens again, or only
// looks rows up in, is taken from the state itself.
void skip_rounding(Module& module, std::unordered_map<ValueId, ValueId> exact) {
  if (exact.empty()) return;
  rewrite_ops(module, [&](Op& op, Emitter& emitter) -> std::optional<Values> {
    const size_t place = op.name == "embedding" ? 1 : 0;
    if (op.results.size() != 1 || op.operands.size() != place + 1 || !exact.contains(op.operands[place]))
      return std::nullopt;
    const ValueId state = exact.at(op.operands[place]), result = op.results[0];
    if (op.name == "cast" && module.type(result).dtype == DType::F32)
      return Values{emitter.emit("assign", {state})};
    if (op.name == "cast" || (place == 0 && !op.def->has(kRearranges) && !op.def->has(kView)))
      return std::nullopt;
    Op on_state = op;
    on_state.operands[place] = state;
    const ValueId wide = emitter.add(std::move(on_state))[0];
    if (place == 1) return Values{cast_to(emitter, wide, module.type(result).dtype)};
    module.inherit(exact[result] = wide, result);
    return std::nullopt;
  });
}

}  // namespace

Strings find_trained_parameters(const Module& module, ValueId loss, const Strings& globs) {
  std::vector<bool> reached(module.values.size());
  reached[loss] = true;
  mark_reached(module, module.body, reached);
  std::set<std::string> seen;
  for (const Op* state : ops_of(module, OpKind::State)) seen.insert(state->attrs.string("name"));
  Strings names;
  walk(module.body, [&](const Op& op) {
    if (op.is(OpKind::Parameter) && reached[op.results[0]] && module.type(op.results[0]).is_static() &&
        seen.insert(op.attrs.string("name")).second)
      names.push_back(op.attrs.string("name"));
  });
  if (names.empty()) fail("the loss depends on no parameter that could be trained");
  if (globs.empty()) return names;

  const auto matches = [](const std::string& glob, const std::string& name) {
    return glob == name || ::fnmatch(glob.c_str(), name.c_str(), 0) == 0;
  };
  for (const std::string& glob : globs) {
    if (std::ranges::none_of(names, [&](const std::string& name) { return matches(glob, name); }))
      fail("'{}' matches none of the parameters that the loss depends on: {}", glob, list_names(names));
  }
  std::erase_if(names, [&](const std::string& name) {
    return std::ranges::none_of(globs, [&](const std::string& glob) { return matches(glob, name); });
  });
  return names;
}

Values make_states_of(Module& module, const Strings& names) {
  const std::vector<int> uses = count_uses(module);
  std::vector<Op*> sole_readers(uses.size());
  std::map<std::string, std::vector<Op*>> parameters;  // tied weights may have an op for each use
  walk(module.body, [&](Op& op) {
    if (op.is(OpKind::Parameter)) parameters[op.attrs.string("name")].push_back(&op);
    if (op.operands.size() == 1 && op.operands[0] != kNoValue && uses[op.operands[0]] == 1)
      sole_readers[op.operands[0]] = &op;
  });

  Block states;
  Values made;
  std::unordered_map<ValueId, ValueId> exact;
  for (const std::string& name : names) {
    std::vector<Op*> ends = parameters.at(name);
    const Shape outer = module.type(ends[0]->results[0]).shape;
    const std::vector<Op*> way =
        ends.size() == 1 ? way_to_state(module, *ends[0], sole_readers) : std::vector{ends[0]};
    ends[0] = way.back();
    const Type type = module.type(ends[0]->results[0]);
    Emitter emitter(module, states, way[0]->location);
    const ValueId state =
        made.emplace_back(emit_state(emitter, name, {accumulator_of(type.dtype), type.shape}, true));
    if (type.shape != outer) states.ops.back().attrs.set("outer_shape", outer);
    for (const Op* op : way) {
      if (module.type(op->results[0]).shape == type.shape &&
          (module.value(op->results[0]).sharding || !module.value(state).sharding))
        module.inherit(state, op->results[0]);
    }
    for (Op* end : ends) {
      const Type& own = module.type(end->results[0]);
      if (own != type)
        fail_at(end->location, "the parameter '{}' is {} here, but {} before", name, to_string(own),
                to_string(type));
      Op use = forwarding_op(type.dtype == module.type(state).dtype ? "assign" : "cast", state,
                             end->results[0], end->location);
      if (use.name == "cast") use.attrs.set("dtype", type.dtype);
      if (use.name == "cast") exact[end->results[0]] = state;
      emitter.check(use);
      *end = std::move(use);
    }
  }
  module.body.ops.insert(module.body.ops.begin(), states.ops.begin(), states.ops.end());
  skip_rounding(module, std::move(exact));
  remove_dead_ops(module);
  return made;
}

}  // namespace pirogue
