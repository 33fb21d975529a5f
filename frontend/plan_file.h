#pragma once

#include "ir/sharding/annotations.h"

namespace pirogue {

// Reads a plan: `mesh` lines, whose meshes are added to `module`, and `PATTERN [for PATTERN] = sharding`
// lines.
std::vector<Annotation> read_plan(std::string_view text, const std::string& source, Module& module);

}  // namespace pirogue
