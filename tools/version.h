#pragma once

#include <string>

namespace pirogue::tools {

// For --version: the version, and a line for each back end. It loads the plug-ins, but starts neither MPI nor
// the GPU driver.
std::string version_text();

}  // namespace pirogue::tools
