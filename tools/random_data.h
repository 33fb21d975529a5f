#pragma once

// The word `random`, which --input and --params take in place of a file.

#include <string>
#include <vector>

#include "ir/module.h"

namespace pirogue::tools {

// An --input value for an input of `module` with that declared shape, to show in a message: "random:8x3" for
// [?, 3]. The sizes are ones that the program takes, or SIZE where none was found.
std::string random_source(const Module& module, const Shape& shape);

// Fails if `path` names no file, and is nearly `random` or `random:SIZES`.
void refuse_mistyped_random(const std::string& path);

}  // namespace pirogue::tools
