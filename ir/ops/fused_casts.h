#pragma once

#include "ir/op_def.h"

namespace pirogue {

// Whether `fused_casts` converts the one to the other: f32 to 16 bits, or back.
bool is_fusable_cast(DType from, DType to);

// Dim i of that result of a `fused_casts` is dim `order[i]` of its operand.
std::vector<int> cast_order(const Signature& op, int index);

}  // namespace pirogue
