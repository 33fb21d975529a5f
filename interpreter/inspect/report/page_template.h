#pragma once

#include <string_view>

namespace pirogue {

// page.html, with its style sheet and its scripts in it.
std::string_view page_template();

}  // namespace pirogue
