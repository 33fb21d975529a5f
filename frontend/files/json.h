#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace pirogue {

// Parses JSON of a bounded size and depth, in any encoding that `as_utf8` takes. Errors name `source`.
nlohmann::json parse_json(std::string_view bytes, const std::string& source);

}  // namespace pirogue
