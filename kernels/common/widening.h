#pragma once

#include <vector>

#include "ir/op_def.h"

namespace pirogue {

// `op` with ever wider element types, in the order in which kernels are sought for it: 16-bit floats as f32;
// then integers as i64; then floats as f64 and c64 as c128; then bool as i64.
std::vector<Signature> wider_signatures(const Signature& op);

}  // namespace pirogue
