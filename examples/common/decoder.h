#pragma once

#include <cstdint>

#include "examples/common/tokenizer.h"
#include "pirogue/pirogue.h"

namespace examples {

// How a program's ranks run: as the processes of a job, or with none as threads.
struct Ranks {
  pirogue::CompileOptions options;
  std::optional<pirogue::Job> job;
  std::optional<pirogue::WeightFormat> weights;

  pirogue::Program narrowed(const pirogue::Program& program,
                            pirogue::Narrowing when = pirogue::Narrowing::AtLoad) const {
    return weights ? narrow_weights(program, *weights, when) : program;
  }

  bool has_first() const { return !job || job->rank() == 0; }
};

// Continues texts with a program that keeps the keys and values of earlier tokens as states. Either it takes
// `ids` i64[1, ?] and their `position` i64[], and gives the logits of the next token; or it takes several
// texts, and for each a `position` and which id is its `last`, and gives the next tokens.
class Decoder {
 public:
  explicit Decoder(const pirogue::Program& program, pirogue::CompileOptions options = {},
                   const std::optional<pirogue::Job>& job = {});

  // Compiles the executable for appending that many tokens at once, anywhere in the texts.
  void prepare(int64_t count);
  // Appends tokens to each text, and returns those that follow. Of logits it takes the likeliest.
  Ids next_after(const std::vector<Ids>& texts);
  // Appends tokens to the one text, and returns the logits of the one that follows them.

  pirogue::Tensor append(const Ids& ids);
  // Forgets all but the first `length` tokens.
  void rewind(int64_t length) { lengths_.assign(lengths_.size(), length); }
  void set_seed(uint64_t seed) { session_.set_seed(seed); }

  int64_t plans_compiled() const { return model_.plans_compiled(); }

 private:
  pirogue::Inputs inputs_for(const std::vector<Ids>& texts) const;
  pirogue::Tensor run(const std::vector<Ids>& texts);

  pirogue::Model model_;
  pirogue::Session session_;
  bool gives_tokens_;
  Ids lengths_;
};

}  // namespace examples
