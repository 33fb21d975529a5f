#pragma once

#include "passes/fuse/facts.h"

namespace pirogue {

// Rewrites ops into the few forms that `fuse` looks for: a product of two matrices, a forward convolution,
// and multiplications and additions. What it does to weights is ordinary ops, which run at load. `huge` is
// what find_huge_factors gives.
void lower_for_fusion(Module& module, const Target& target, Sizes sizes, const std::vector<bool>& huge);

}  // namespace pirogue
