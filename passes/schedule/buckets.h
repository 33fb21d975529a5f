#pragma once

#include "ir/module.h"

namespace pirogue {

// Joins the small reductions of gradients, and the small gathers of weights, so that each exchange carries
// many.
void join_small_moves(Module& module);

}  // namespace pirogue
