#pragma once

#include <string_view>

namespace pirogue {

// Fails unless `bytes` start with a whole FlatBuffer of a version that can be read, and reach the end of its
// segments. Takes time in proportion to their size.
void verify_binary(std::string_view bytes);

}  // namespace pirogue
