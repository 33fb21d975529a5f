#pragma once

// What the elementwise kernels of every back end work out when they are bound.

#include <vector>

#include "ir/op_def.h"

namespace pirogue {

// The `a` and `b` of kernels/common/scalar_math.h: the op's first two attributes, as two elements of `dtype`.
Tensor scalar_parameters(const Signature& op, DType dtype);

// The shapes under which the operands broadcast. Only prelu's slope has another than its own.
std::vector<Shape> broadcast_operand_shapes(const Signature& op);

struct BroadcastWalk {
  Shape sizes;                 // the result's dims, merged wherever every operand allows it; at least one
  std::vector<Shape> strides;  // by operand; the last is 1, or 0 for one that repeats an element
};

BroadcastWalk walk_of(const Shape& result, const std::vector<Shape>& shapes);

}  // namespace pirogue
