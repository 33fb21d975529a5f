#pragma once

#include <optional>

#include "pirogue/tensor.h"

namespace pirogue {

// A dense tensor under another element type. Fails, quoting the element, if more than rounding is lost.
Tensor converted_faithfully(const Tensor& tensor, DType dtype);

// `bits` holds unsigned integers of 16 bits or more, which Pirogue lacks, under the signed type of their
// size. They are widened, unless they are u16 and bf16 is `wanted`: NumPy has no bf16, so Paddle saves its
// bits as u16.
Tensor from_unsigned(const Tensor& bits, std::optional<DType> wanted);

}  // namespace pirogue
