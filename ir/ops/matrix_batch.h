#pragma once

#include <algorithm>

#include "ir/ops/formula.h"

namespace pirogue {

// Of an operand whose last two dims are matrices.
struct MatrixBatch {
  // Fails unless it holds floats, or with `may_be_complex` complex numbers.
  explicit MatrixBatch(const Signature& op, int operand = 0, bool may_be_complex = false);

  // Fails unless the matrices are square.
  int64_t side() const { return merge_dims(rows, columns, "the sides of a square matrix"); }
  int64_t shorter() const {
    return rows == kDynamic || columns == kDynamic ? kDynamic : std::min(rows, columns);
  }
  // Of the batch's dims, and then these.
  Type with(const Shape& own, std::optional<DType> as = {}) const;

  DType dtype;
  Shape batch;
  int64_t rows = 0;
  int64_t columns = 0;
};

// The dims before operand 0's matrices are parallel, in every operand and result.
Rule matrix_batch_rule(const Signature& op);

Term matrix_transpose(Term x);
Term identity_like(Term matrices);

}  // namespace pirogue
