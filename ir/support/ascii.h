#pragma once

#include <string>

namespace pirogue {

// Unlike std::tolower, it is the same in every locale: in a Turkish one, I does not become i.
inline std::string in_lower_case(std::string text) {
  for (char& c : text) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return text;
}

}  // namespace pirogue
