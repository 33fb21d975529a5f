#include "frontend/files/json.h"

#include <nlohmann/json.hpp>

#include "ir/support/limits.h"
#include "ir/text/encoding.h"

namespace pirogue {
namespace {

// The library's parser has no bound of its own.
void require_shallow_json(std::string_view text, const std::string& source) {
  int depth = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') in_string = !in_string;
    if (c == '\\') ++at;
    if (in_string) continue;
    if (c == ']' || c == '}') --depth;
    if ((c == '[' || c == '{') && ++depth > kMaxJsonNesting)
      fail_at(fmt::format("{}: byte {}", source, at + 1), "JSON may nest {} deep at most", kMaxJsonNesting);
  }
}

}  // namespace

nlohmann::json parse_json(std::string_view bytes, const std::string& source) {
  require_parsable_size(bytes, source);
  const std::string text = as_utf8(bytes);
  require_shallow_json(text, source);
  try {
    return nlohmann::json::parse(text);
  } catch (const nlohmann::json::parse_error& error) {
    const Location place = fmt::format("{}: byte {}", source, std::min(error.byte, text.size()));
    fail_at(place, "{}", error.byte > text.size() ? "the JSON is cut short" : "this is not valid JSON");
  } catch (const nlohmann::json::exception& error) {
    fail_at(source, "this is not valid JSON: {}", error.what());
  }
}

}  // namespace pirogue
