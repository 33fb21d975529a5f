#pragma once

// matmul, bmm and einsum, all as a batch of matrix products. A tensor whose dims do not lie as a matrix's do
// goes through the workspace.

#include <array>
#include <optional>

#include "ir/op_def.h"
#include "kernels/common/box_side.h"

namespace pirogue {

struct ProductGeometry {
  enum Tensor : int { kX, kY, kOut };

  // A copy to the workspace, or for the result from it.
  struct Staging {
    Shape shape;
    BoxSide from;
    BoxSide to;
  };

  // A batch of matrices whose rows, or if they are transposed whose columns, are unbroken and `stride` apart.
  struct Matrices {
    Shape batch_strides;
    int64_t stride = 1;
    bool transposed = false;  // never the result
    std::optional<Staging> staging;
  };

  Shape batch;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  std::array<Matrices, 3> tensors;
};

// The op has one or two operands, neither empty; for a missing y, the caller supplies a single 1. With
// `evenly_spaced`, the last batch stride of each tensor steps through its whole batch.
ProductGeometry product_geometry(const Signature& op, bool evenly_spaced);

}  // namespace pirogue
