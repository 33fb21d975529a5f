#pragma once

#include "pirogue/tensor.h"

namespace pirogue {

// A dense tensor under another element type. Fails, quoting the element, if more than rounding is lost.
Tensor converted_faithfully(const Tensor& tensor, DType dtype);

}  // namespace pirogue
