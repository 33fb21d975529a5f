#pragma once

// What is fuzzed: one target for each reader. docs/fuzzing.md says how to run them.

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace pirogue::fuzz {

// A promise that an input has broken.
class Fault : public std::logic_error {
 public:
  using logic_error::logic_error;
};

// How the bytes of a format are arranged, which decides how they are mutated.
enum class Syntax { ProgramText, Tokens, Protobuf, Words, SafetensorsHeader, NpyHeader };

struct FuzzTarget {
  std::string name;
  void (*read)(std::string_view bytes);
  Syntax syntax;

  // Why the input is refused; empty if it is taken. Throws on a fault.
  std::string refusal_of(std::string_view bytes) const;
};

const std::vector<FuzzTarget>& fuzz_targets();
// Null if there is none.
const FuzzTarget* find_fuzz_target(std::string_view name);

}  // namespace pirogue::fuzz
