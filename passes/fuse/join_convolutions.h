#pragma once

#include "ir/module.h"
#include "ir/target.h"

namespace pirogue {

// Makes one op of each fused depthwise convolution and the pointwise ones next to it, if the images between
// them have more than `target.joined_image_bytes`.
void join_convolutions(Module& module, const Target& target);

}  // namespace pirogue
