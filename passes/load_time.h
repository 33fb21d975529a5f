#pragma once

#include <vector>

#include "ir/module.h"

namespace pirogue {

// By value, whether it is computed once, at load: a parameter, or a static result of ops that read only such
// values. In a global program, a move counts unless it is known to communicate.
std::vector<bool> find_load_time_values(const Module& module);
// The same with the states, and what the top level makes of such values by rearranging them or working on
// each element.
std::vector<bool> find_stored_values(const Module& module);

}  // namespace pirogue
