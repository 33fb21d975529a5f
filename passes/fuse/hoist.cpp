// Moves the arithmetic that is the same in every turn of a `while` to before it. Only ops that cannot fail
// move, since the loop may have no turns.

#include <algorithm>
#include <unordered_set>

#include "ir/op_def.h"
#include "passes/fuse/support.h"
#include "passes/pass.h"

namespace pirogue {
namespace {

bool cannot_fail(const Module& module, const Op& op) {
  return is_plain_f32(module, op) && op.def->has(kNeverFails);
}

void move_invariants(const Module& module, Block& body, std::vector<Op>& before) {
  std::unordered_set<ValueId> inside(body.arguments.begin(), body.arguments.end());
  std::vector<Op> kept;
  for (Op& op : body.ops) {
    const bool moves =
        cannot_fail(module, op) &&
        std::none_of(op.operands.begin(), op.operands.end(), [&](ValueId id) { return inside.contains(id); });
    if (!moves) inside.insert(op.results.begin(), op.results.end());
    (moves ? before : kept).push_back(std::move(op));
  }
  body.ops = std::move(kept);
}

void hoist_in(const Module& module, Block& block) {
  if (std::all_of(block.ops.begin(), block.ops.end(), [](const Op& op) { return op.regions.empty(); }))
    return;
  std::vector<Op> ops;
  for (Op& op : block.ops) {
    for (Block& region : op.regions) hoist_in(module, region);
    if (op.is(OpKind::While)) move_invariants(module, op.regions[0], ops);
    ops.push_back(std::move(op));
  }
  block.ops = std::move(ops);
}

}  // namespace

void hoist_out_of_loops(Module& module, const PassContext& context) {
  if (context.target.fuses) hoist_in(module, module.body);
}

}  // namespace pirogue
