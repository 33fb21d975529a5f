#pragma once

#include "ir/module.h"

namespace pirogue {

// Keeps and reduces the partial sums and products of f16 and bf16 in f32, and rounds them once they are
// whole: one rank's terms may overflow 16 bits where the total does not. Every move must be an op already.
void widen_partials(Module& module);

}  // namespace pirogue
