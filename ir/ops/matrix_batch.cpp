#include "ir/ops/matrix_batch.h"

namespace pirogue {

MatrixBatch::MatrixBatch(const Signature& op, int operand, bool may_be_complex)
    : dtype(op.operand(operand).dtype), batch(op.operand(operand).shape) {
  require_dense(op);
  if (is_complex(dtype) && !may_be_complex) fail("complex matrices are unsupported");
  if (!is_complex(dtype)) require_float(op, operand);
  if (batch.size() < 2) fail("it takes matrices, not {}", to_string(op.operand(operand)));
  rows = batch.rbegin()[1];
  columns = batch.back();
  batch.resize(batch.size() - 2);
}

Type MatrixBatch::with(const Shape& own, std::optional<DType> as) const {
  Type type{as.value_or(dtype), batch};
  type.shape.insert(type.shape.end(), own.begin(), own.end());
  return type;
}

Rule matrix_batch_rule(const Signature& op) {
  Rule rule = Rule::whole(op);
  for (int dim = 0; dim + 2 < op.operand(0).rank(); ++dim) {
    const int factor = rule.add_factor(op.operand(0).shape[dim]);
    for (TensorFactors& operand : rule.operands) operand[dim] = {factor};
    for (TensorFactors& result : rule.results) result[dim] = {factor};
  }
  return rule;
}

Term matrix_transpose(Term x) { return with_dim_moved(x, x.rank() - 1, x.rank() - 2); }

Term identity_like(Term matrices) {
  const Term rows = an_integer(matrices, 0).counting(matrices.shape().back(), 0, 2);
  return equal(rows, rows.transposed({1, 0})).cast(matrices.dtype()).expanded(matrices.shape());
}

}  // namespace pirogue
