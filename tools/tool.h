#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace pirogue::tools {

// Remarks for standard error. They wait for the end, since a failure prints its one message alone.
using Notes = std::vector<std::string>;

// Runs a tool's work, prints its notes or its failure, and returns the exit status. From then on a closed
// pipe or a limit on file sizes fails a write, where it would have killed the process.
int run_tool(std::string_view name, const std::function<void(Notes&)>& work);

// Writes to standard output at once, and fails if that cannot be done.
void print_output(std::string_view text);
// Writes to standard error. There is nowhere to report a failure of that.
void print_remark(std::string_view text);

// The pieces of `text` between separators, without the spaces around them.
std::vector<std::string> split_list(std::string_view text, char separator);

}  // namespace pirogue::tools
