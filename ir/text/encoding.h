#pragma once

#include <string>
#include <string_view>

namespace pirogue {

// A text file's content in UTF-8: a byte-order mark is dropped, and valid UTF-16 is converted.
std::string as_utf8(std::string_view bytes);

}  // namespace pirogue
