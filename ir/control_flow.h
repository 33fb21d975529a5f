#pragma once

#include <vector>

#include "ir/module.h"

namespace pirogue {

// The most general type that describes both. Fails if they differ in more than their dims' sizes.
Type join_types(const Type& a, const Type& b);

// Checks the regions of an `if` or a `while` against its operands, and returns its result types.
std::vector<Type> infer_control_flow(const Module& module, const Op& op);

// Fails unless the state `name` can take a value of type `next` into the next run.
void check_new_state(std::string_view name, const Type& state, const Type& next);

}  // namespace pirogue
