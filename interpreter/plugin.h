#pragma once

#include <string>
#include <string_view>

namespace pirogue {

// The address of `symbol` in the plug-in `file`, such as libpirogue_cuda.so, which then stays loaded. It is
// looked for in $PIROGUE_PLUGIN_PATH, beside the program and in its ../lib, and where the system keeps
// libraries, unless the program exports `symbol` itself. `feature` names what it is for, in the error.
void* plugin_symbol(const std::string& file, const char* symbol, std::string_view feature);

// Whether the plug-in is there, the system's folders aside. This does not load it.
bool has_plugin(const std::string& file);

}  // namespace pirogue
