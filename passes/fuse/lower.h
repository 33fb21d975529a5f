#pragma once

#include "passes/fuse/facts.h"

namespace pirogue {

// Rewrites ops into the few forms that `fuse` looks for: a product of two matrices, a forward convolution,
// and multiplications and additions. What it does to weights is ordinary ops, which run at load.
void lower_for_fusion(Module& module, const Target& target, Sizes sizes);

}  // namespace pirogue
