#pragma once

// The inputs that fuzzing starts from. They are made from the project's own files and the ops' examples, so
// a new op is fuzzed with nothing more to write.

#include <string>
#include <string_view>
#include <vector>

namespace pirogue::fuzz {

std::vector<std::string> seeds_of(std::string_view target);

// Words for libFuzzer to insert: the names that the ops declare, and those of the formats.
std::vector<std::string> dictionary_words();

}  // namespace pirogue::fuzz
