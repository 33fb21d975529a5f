#pragma once

#include "ir/sharding/annotations.h"
#include "pirogue/schedule.h"

namespace pirogue {

// Reads a plan: `mesh` lines, whose meshes are added to `module`, and `PATTERN [for PATTERN] = sharding`
// lines. A `schedule` line replaces `*schedule`.
std::vector<Annotation> read_plan(std::string_view text, const std::string& source, Module& module,
                                  Schedule* schedule = nullptr);

}  // namespace pirogue
