#pragma once

#include <map>
#include <string>

#include "examples/common/decoder.h"

namespace examples {

// Makes `loss` the output: the mean cross-entropy of `logits` and a new input, `labels`.
void add_loss(pirogue::Builder& builder, const pirogue::Expr& logits);

// Trains a language model on a text, which it goes through in batches of windows.
struct FineTuning {
  std::string text_file;
  int steps = 20;
  int batch = 4;
  int window = 64;  // tokens
  std::string optimizer = "adamw:lr=1e-4";

  // `program` has been through `add_loss`. Prints each step's loss, and replaces the trained `weights`.
  void run(const pirogue::Program& program, const Tokenizer& tokenizer, const Ranks& ranks,
           std::map<std::string, pirogue::Tensor>& weights) const;
};

}  // namespace examples
