#pragma once

// Made-up values with which a program runs and gives finite results. They depend only on the program and
// on each tensor's name. What a tensor is for is told from the ops that read it, so translate `legacy.*` ops
// first.

#include "ir/module.h"

namespace pirogue {

// Fails if tensors of these types cannot all fit in memory. Making them up would take long, and only then
// fail.
void require_room_for(const std::vector<Type>& types, std::string_view purpose);

// Gives a value to each parameter that has none. Weights are scaled by their fan-in; variances and scales are
// near 1.
void fill_random_weights(Module& module);

// A value for a `data` op: floats in [-1, 1), and integers that are valid where they serve as indices.
Tensor random_input(const Module& module, const Op& data, const Shape& shape);
// What it draws from. The stand-in for a saved program's input gives that in its attribute `random_range`.
Range random_range(const Module& module, const Op& data);

}  // namespace pirogue
