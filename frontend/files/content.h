#pragma once

// Telling what a file holds from its bytes, so that one given in the wrong place is called what it is.

#include <string>
#include <string_view>

namespace pirogue {

// Such as "a gzip archive; unpack it first". Empty for text, JSON and whatever is not known.
std::string_view describe_content(std::string_view bytes);

// Fails with "it is not `wanted`", and with what the file is, if that is known.
[[noreturn]] void refuse_content(std::string_view bytes, const std::string& path, std::string_view wanted);

// The same, only if it is known to be something other than text.
void require_text(std::string_view bytes, const std::string& path, std::string_view wanted);
// Whether it is text that opens with a brace, in any encoding that `as_utf8` takes.
bool starts_as_json(std::string_view bytes);

}  // namespace pirogue
