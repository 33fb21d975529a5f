#pragma once

#include <vector>

#include "ir/op_def.h"

namespace pirogue {

// By dim of operand 0, whether a reduction such as `sum` takes it. An empty `axis` takes all.
std::vector<bool> reduced_dims(const Signature& op);

}  // namespace pirogue
