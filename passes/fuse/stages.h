#pragma once

#include "passes/fuse/facts.h"

namespace pirogue {

// The passes `choose-layout` and `fuse`, which the pipeline runs on known sizes.
void choose_layout(Module& module, const Target& target, Sizes sizes);
void fuse(Module& module, const Target& target, Sizes sizes);

}  // namespace pirogue
