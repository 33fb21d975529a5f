#pragma once

#include "passes/fuse/facts.h"
#include "passes/pass.h"

namespace pirogue {

// The passes `choose-layout` and `fuse`, which the pipeline runs on known sizes.
void choose_layout(Module& module, const Target& target, Sizes sizes);
void fuse(Module& module, const PassContext& context, Sizes sizes);

}  // namespace pirogue
