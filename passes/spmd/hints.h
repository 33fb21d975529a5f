#pragma once

#include <optional>
#include <vector>

#include "ir/module.h"

namespace pirogue {

// By value, the split that an annotation further on would like it to have. With these the search can settle
// a conflict before the op where it arises, where the tensors may be smaller.
std::vector<std::optional<Sharding>> find_hints(const Module& module);

}  // namespace pirogue
