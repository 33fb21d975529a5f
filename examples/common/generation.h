#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "examples/common/decoder.h"
#include "tools/progress.h"

namespace examples {

// A text to continue, always with the likeliest token.
struct Generation {
  Ids prompt;
  int64_t tokens = 0;  // to add, unless the text ends sooner
  Ids end_tokens;
  std::function<std::string(int64_t id)> spell;
  bool prints = true;  // in a job, only the first rank does

  // How many tokens the text may come to. Fails if that is more than `longest_text`.
  int64_t length_within(int64_t longest_text) const;
  // Prints the text as it grows, and then on standard error how long that took on `mesh`. With no tokens to
  // add, it prints the prompt and makes no decoder.
  void run(const std::function<Decoder()>& make_decoder, const std::string& mesh,
           pirogue::tools::Progress& progress) const;
};

}  // namespace examples
