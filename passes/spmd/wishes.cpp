#include "passes/spmd/wishes.h"

#include "passes/spmd/strategy.h"

namespace pirogue {
namespace {

using Wishes = std::vector<std::optional<Sharding>>;

// What the operands would be if the op gave its result `index` split as `wish`.
std::vector<Layout> operands_for(const Module& module, const Op& op, size_t index, const Sharding& wish) {
  if (op.name == "reshard") return {{wish}};
  if (op.def->rule == nullptr) return {};
  const Signature signature = signature_of(module, op);
  const Rule rule = rule_of(signature);
  std::optional<Placement> placement =
      place(signature, rule, {wish.mesh, splits_by_factor(wish, rule.results[index], rule)});
  return placement ? std::move(placement->operands) : std::vector<Layout>{};
}

void pass_back(const Module& module, const Block& block, Wishes& wishes) {
  for (auto op = block.ops.rbegin(); op != block.ops.rend(); ++op) {
    for (const Block& region : op->regions) pass_back(module, region, wishes);
    for (size_t i = 0; i < op->results.size(); ++i) {
      const std::optional<Sharding>& annotation = module.value(op->results[i]).sharding;
      const std::optional<Sharding> wish =
          annotation ? annotation->without_partial() : wishes[op->results[i]];
      // A wish to be whole is not passed on: to grant it early would take the work off the split.
      if (!wish || wish->is_replicated()) continue;
      const std::vector<Layout> operands = operands_for(module, *op, i, *wish);
      for (size_t j = 0; j < operands.size(); ++j) {
        if (op->operands[j] != kNoValue && !operands[j].sharding.is_replicated())
          wishes[op->operands[j]] = operands[j].sharding;
      }
    }
  }
}

}  // namespace

std::vector<std::optional<Sharding>> find_wishes(const Module& module) {
  Wishes wishes(module.values.size());
  pass_back(module, module.body, wishes);
  return wishes;
}

}  // namespace pirogue
