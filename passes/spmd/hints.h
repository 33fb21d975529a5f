#pragma once

#include <optional>
#include <vector>

#include "ir/module.h"
#include "ir/sharding/distribution.h"

namespace pirogue {

// What the operands would be if the op gave its result `index` split as `hint`. Empty if it cannot.
std::vector<Distribution> operands_for(const Module& module, const Op& op, size_t index,
                                       const Sharding& hint);

// By value, the split that an annotation further on would like it to have. With these the search can settle
// a conflict before the op where it arises, where the tensors may be smaller.
std::vector<std::optional<Sharding>> find_hints(const Module& module);

}  // namespace pirogue
