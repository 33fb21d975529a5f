#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tests/fuzz/targets.h"

namespace pirogue::fuzz {

// `input` with one change that keeps its syntax, so that it gets past the parser: a number at a limit, an
// item dropped or repeated, or a part taken from `donor`. It is unchanged if no such change was found.
std::string mutated(Syntax syntax, std::string_view input, std::string_view donor, uint32_t seed);

}  // namespace pirogue::fuzz
