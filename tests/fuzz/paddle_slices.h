#pragma once

// Cuts an exported program into one for each of its outputs, with only the ops that the output needs. Small
// seeds run many times as fast.

#include <string>
#include <string_view>
#include <vector>

namespace pirogue::fuzz {

std::vector<std::string> slices_of_pir_json(std::string_view text);
std::vector<std::string> slices_of_program_desc(std::string_view bytes);

}  // namespace pirogue::fuzz
