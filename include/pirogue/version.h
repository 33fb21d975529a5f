#pragma once

#include <string_view>

namespace pirogue {

// Of the library, as "major.minor.patch".
std::string_view version();

}  // namespace pirogue
