#pragma once

// Attributes whose numbers become the elements of a tensor.

#include <string_view>

#include "ir/op_def.h"

namespace pirogue {

// Fails if `dtype` is an integer type that cannot hold the whole part of each of `numbers`: a scalar or a
// list.
void require_fit(const Attribute& numbers, DType dtype);
// The same for an op's attribute. One that is given at run time is checked then.
void require_fit(const Signature& op, std::string_view name, DType dtype);

// Fails unless the list `numbers` fills `shape` and fits `dtype`.
void require_filled(const Attribute& numbers, const Shape& shape, DType dtype);
// The tensor that they fill.
Tensor listed_tensor(const Attribute& numbers, const Shape& shape, DType dtype);

}  // namespace pirogue
