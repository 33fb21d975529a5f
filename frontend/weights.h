#pragma once

// Giving a module's parameters their values.

#include <string>

#include "ir/module.h"

namespace pirogue {

// The type of a `parameter` op's weight, which is a global tensor even in a rank's program.
Type weight_type(const Module& module, const Op& parameter);

// Fails unless a parameter has that name and `value`'s shape. Another element type is converted, if no more
// than rounding is lost.
void set_weight(Module& module, const std::string& name, const Tensor& value);

// Reads a .safetensors file, an index of several, a .npz, a .pdparams or a .pdiparams file, told apart by
// content. All but the last may hold only some of the parameters. A folder has a file for each, as Paddle
// saves them. On failure nothing changes. Returns a note for the user, which is empty unless element types
// were converted.
std::string load_weights(Module& module, const std::string& path);

// Fails if a weight does not have its parameter's type.
void check_weights(const Module& module);
// The first `parameter` op that has no value, or null.
const Op* find_missing_weight(const Module& module);

}  // namespace pirogue
