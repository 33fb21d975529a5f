#include "passes/spmd/hints.h"

#include "passes/spmd/strategy.h"

namespace pirogue {
namespace {

using Hints = std::vector<std::optional<Sharding>>;

void pass_back(const Module& module, const Block& block, Hints& hints) {
  for (auto op = block.ops.rbegin(); op != block.ops.rend(); ++op) {
    for (const Block& region : op->regions) pass_back(module, region, hints);
    // A gradient is wished where its parameter lies.
    if (op->def->has(kOptimizer) && module.value(op->operands[0]).sharding)
      hints[op->operands[op->def->updated_operands]] =
          module.value(op->operands[0]).sharding->without_partial();
    for (size_t i = 0; i < op->results.size(); ++i) {
      const std::optional<Sharding>& annotation = module.value(op->results[i]).sharding;
      const std::optional<Sharding> hint = annotation ? annotation->without_partial() : hints[op->results[i]];
      // A hint to be whole is not passed on: to grant it early would take the work off the split.
      if (!hint || hint->is_replicated()) continue;
      const std::vector<Distribution> operands = operands_for(module, *op, i, *hint);
      for (size_t j = 0; j < operands.size(); ++j) {
        if (op->operands[j] != kNoValue && !operands[j].sharding.is_replicated())
          hints[op->operands[j]] = operands[j].sharding;
      }
    }
  }
}

}  // namespace

std::vector<Distribution> operands_for(const Module& module, const Op& op, size_t index,
                                       const Sharding& hint) {
  if (op.is(OpKind::Reshard)) return {{hint}};
  if (op.def->rule == nullptr) return {};
  const Signature signature = signature_of(module, op);
  const Rule rule = rule_of(signature);
  std::optional<Placement> placement =
      place(signature, rule, {hint.mesh, splits_by_factor(hint, rule.results[index], rule)});
  return placement ? std::move(placement->operands) : std::vector<Distribution>{};
}

std::vector<std::optional<Sharding>> find_hints(const Module& module) {
  Hints hints(module.values.size());
  pass_back(module, module.body, hints);
  return hints;
}

}  // namespace pirogue
