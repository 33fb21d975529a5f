// Expands the ops that were kept whole to be sharded, where the target has no kernel for them.

#include "ir/ops/backward.h"
#include "passes/expansion.h"
#include "passes/pass.h"

namespace pirogue {

void decompose(Module& module, const PassContext& context) {
  const auto may_stay = [&](const Op& op) {
    if (!op.def->has(kExpandsLate)) return false;
    const Signature signature = signature_of(module, op);
    return !has_fixed_shapes(signature) ||
           (context.target.has_kernel != nullptr && context.target.has_kernel(signature));
  };
  bool is_needed = false;
  walk(std::as_const(module.body), [&](const Op& op) { is_needed |= op.def->has(kExpandsLate); });
  if (!is_needed) return;
  const std::vector<int> uses = count_uses(module);
  std::unordered_map<ValueId, Op> row_sums;  // that one op alone reads
  rewrite_ops(module, [&](Op& op, Emitter& emitter) -> std::optional<Values> {
    if (op.name == "sum_rows" && uses[op.results[0]] == 1) row_sums[op.results[0]] = op;
    // As for tied weights: the rows are added in place, where the other gradient lies.
    for (size_t i = 0; op.def->fuses_as == FusesAs::Sum && i < 2; ++i) {
      const auto rows = row_sums.find(op.operands[i]);
      if (rows == row_sums.end() || module.type(op.operands[0]) != module.type(op.operands[1])) continue;
      const Terms given = terms_of(emitter, rows->second.operands);
      return Values{add_rows({emitter, op.operands[1 - i]}, given[0], given[1], rows->second.attrs).id()};
    }
    if (!op.def->has(kExpandsLate)) return std::nullopt;
    keep_expanded(op, emitter, may_stay);
    return op.results;
  });
  remove_dead_ops(module);
}

}  // namespace pirogue
