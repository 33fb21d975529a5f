#pragma once

#include "ir/module.h"

namespace pirogue {

// Moves the arithmetic that is the same in every turn of a `while` to before it. Only ops that cannot fail
// move, since the loop may have no turns.
void hoist_out_of_loops(Module& module);

}  // namespace pirogue
