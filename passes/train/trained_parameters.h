#pragma once

#include "ir/module.h"

namespace pirogue {

// The names of the float parameters that a gradient from `loss` reaches and that match one of the globs, or
// with no glob all of them. Running statistics are left out. Fails if that leaves none, or a glob matches
// none.
Strings find_trained_parameters(const Module& module, ValueId loss, const Strings& globs);

// Replaces the parameters of those names with states, which it returns. Each is f32 if its parameter has 16
// bits, or small steps would be lost.
Values make_states_of(Module& module, const Strings& names);

}  // namespace pirogue
