#pragma once

#include <cstdint>

#include "examples/common/tokenizer.h"
#include "pirogue/pirogue.h"

namespace examples {

// How a program's ranks run: as the processes of a job, or with none as threads.
struct Ranks {
  pirogue::CompileOptions options;
  std::optional<pirogue::Job> job;

  bool has_first() const { return !job || job->rank() == 0; }
};

// Continues one text with a program that takes `ids` i64[1, ?] and their `position` i64[], keeps the keys and
// values of earlier tokens as states, and gives the logits of the next token.
class Decoder {
 public:
  explicit Decoder(const pirogue::Program& program, pirogue::CompileOptions options = {},
                   const std::optional<pirogue::Job>& job = {});

  // Compiles the executable for appending that many tokens at once. Where they go in the text is not part of
  // a executable.
  void prepare(int64_t count);
  // Appends tokens, and returns the logits of the one that follows them.
  pirogue::Tensor append(const Ids& ids);
  // Forgets all but the first `length` tokens.
  void rewind(int64_t length) { length_ = length; }

  int64_t plans_compiled() const { return model_.plans_compiled(); }

 private:
  pirogue::Inputs inputs_for(const Ids& ids) const;

  pirogue::Model model_;
  pirogue::Session session_;
  int64_t length_ = 0;
};

}  // namespace examples
