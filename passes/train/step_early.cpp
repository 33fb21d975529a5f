// Moves each optimiser's op to where its gradient is ready and nothing needs the old parameter any more. The
// gradient is then still in the cache, and only a few are held at a time.

#include <algorithm>
#include <numeric>

#include "passes/pass.h"

namespace pirogue {
namespace {

bool may_be_view(const Op& op) { return op.def->has(kView) || op.def->view_offset != nullptr; }

// By place in the block: the optimisers' ops, and the ops that only prepare their operands element by
// element.
std::vector<bool> find_steps(const Module& module) {
  const std::vector<Op>& ops = module.body.ops;
  std::vector<int> other_uses = count_uses(module);
  std::vector<bool> is_step(ops.size());
  for (size_t place = ops.size(); place-- > 0;) {
    const Op& op = ops[place];
    const bool prepares = (op.def->has(kElementwise) || op.def->has(kView) || op.def->has(kConstant)) &&
                          other_uses[op.results[0]] == 0;
    is_step[place] = op.def->has(kOptimizer) || prepares;
    if (!is_step[place]) continue;
    for (const ValueId id : op.inputs()) --other_uses[id];
  }
  return is_step;
}

}  // namespace

void step_early(Module& module, const PassContext& /*context*/) {
  std::vector<Op>& ops = module.body.ops;
  if (std::ranges::none_of(ops, [](const Op& op) { return op.def->has(kOptimizer); })) return;
  const std::vector<bool> is_step = find_steps(module);

  // An op's time is the place of the op that it follows at once, or else its own.
  std::vector<size_t> made(module.values.size()), last_read(module.values.size());
  Values owners(module.values.size());  // of the memory
  std::iota(owners.begin(), owners.end(), 0);
  std::vector<std::pair<size_t, size_t>> order;
  size_t last_check = 0;
  for (size_t place = 0; place < ops.size(); ++place) {
    const Op& op = ops[place];
    const Values read = values_read_by(op);
    size_t time = is_step[place] ? 0 : place;
    for (const ValueId id : read) time = std::max(time, made[id]);
    if (op.def->has(kOptimizer)) {
      time = std::max(time, last_check);
      for (int i = 0; i < op.def->updated_operands; ++i)
        time = std::max(time, last_read[owners[op.operands[i]]]);
    }
    if (op.def->has(kHasEffect)) last_check = place;
    for (const ValueId id : read) last_read[owners[id]] = std::max(last_read[owners[id]], time);
    for (const ValueId id : op.results) made[id] = time;
    if (may_be_view(op)) owners[op.results[0]] = owners[op.operands[0]];
    order.emplace_back(time, place);
  }
  std::sort(order.begin(), order.end());
  std::vector<Op> ordered;
  for (const auto& [time, place] : order) ordered.push_back(std::move(ops[place]));
  ops = std::move(ordered);
}

}  // namespace pirogue
