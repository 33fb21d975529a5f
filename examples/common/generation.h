#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "examples/common/decoder.h"
#include "tools/progress.h"

namespace examples {

// Texts to continue side by side.
struct Generation {
  std::vector<Ids> prompts;
  int64_t tokens = 0;  // to add, unless a text ends sooner
  Ids end_tokens;
  std::function<std::string(int64_t id)> spell;
  bool prints = true;  // in a job, only the first rank does

  // How many tokens a text may come to. Fails if that is more than `longest_text`.
  int64_t length_within(int64_t longest_text) const;
  // Prints one text as it grows, or several at the end, and then on standard error how long that took on
  // `mesh`. With no tokens to add, it prints the prompt and makes no decoder.
  void run(const std::function<Decoder()>& make_decoder, const std::string& mesh,
           pirogue::tools::Progress& progress) const;
};

}  // namespace examples
