#include "passes/load_time.h"

#include <algorithm>

#include "ir/op_def.h"
#include "passes/spmd/moves.h"

namespace pirogue {
namespace {

bool is_known_to_communicate(const Module& module, const Op& move) {
  return module.value(move.operands[0]).sharding && module.value(move.results[0]).sharding &&
         move_of(module, move).communicates();
}

bool runs_at_load(const Module& module, const Op& op, const std::vector<bool>& loaded) {
  if (op.is(OpKind::Parameter)) return true;
  if (op.def == nullptr || op.def->has(kCommunication) || op.def->has(kHasEffect) ||
      !op.attr_operands.empty())
    return false;
  const auto is_static = [&](ValueId id) { return module.type(id).is_static(); };
  const auto is_ready = [&](ValueId id) { return id == kNoValue || (loaded[id] && is_static(id)); };
  if (!std::all_of(op.operands.begin(), op.operands.end(), is_ready) ||
      !std::all_of(op.results.begin(), op.results.end(), is_static))
    return false;
  return is_move(op) ? !is_known_to_communicate(module, op)
                     : !op.def->is_structural() && !row_move_of(module, op);
}

}  // namespace

std::vector<bool> find_load_time_values(const Module& module) {
  std::vector<bool> loaded(module.values.size());
  walk(module.body, [&](const Op& op) {
    if (!runs_at_load(module, op, loaded)) return;
    for (const ValueId result : op.results) loaded[result] = true;
  });
  return loaded;
}

std::vector<bool> find_stored_values(const Module& module) {
  std::vector<bool> stored = find_load_time_values(module);
  for (const Op& op : module.body.ops) {
    const bool is_light = op.def->has(kRearranges) || op.def->has(kElementwise) || op.is(OpKind::FetchWindow);
    if (op.is(OpKind::State) ||
        (is_light && std::ranges::all_of(op.inputs(), [&](ValueId id) { return stored[id]; }))) {
      for (const ValueId id : op.results) stored[id] = module.type(id).is_static();
    }
  }
  return stored;
}

}  // namespace pirogue
