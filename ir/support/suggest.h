#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace pirogue {

// "; did you mean 'matmul'?" if one of `known` is a slip away from `name`, and otherwise nothing.
std::string suggest(std::string_view name, const std::vector<std::string>& known);
// "a, b, c", cut short if there are many; "none" if there are none.
std::string list_names(const std::vector<std::string>& names);

}  // namespace pirogue
