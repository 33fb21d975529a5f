#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace pirogue::tools {

// Remarks for standard error. They wait for the end, since a failure prints its one message alone.
using Notes = std::vector<std::string>;

// Runs a tool's work, prints its notes or its failure, and returns the exit status.
int run_tool(std::string_view name, const std::function<void(Notes&)>& work);

// The pieces of `text` between separators, without the spaces around them.
std::vector<std::string> split_list(std::string_view text, char separator);

}  // namespace pirogue::tools
