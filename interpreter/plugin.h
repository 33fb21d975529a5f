#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace pirogue {

// The address of `symbol` in the plug-in `file`, such as libpirogue_cuda.so, which then stays loaded. It is
// looked for in $PIROGUE_PLUGIN_PATH, beside the program and in its ../lib, and where the system keeps
// libraries, unless the program exports `symbol` itself. `feature` names what it is for, in the error.
void* plugin_symbol(const std::string& file, const char* symbol, std::string_view feature);

// Loads the plug-in as `plugin_symbol` does, and calls nothing in it. Says briefly why it cannot be used, if
// so.
std::optional<std::string> plugin_fault(const std::string& file, const char* symbol);

}  // namespace pirogue
