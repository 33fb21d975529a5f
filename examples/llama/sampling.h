#pragma once

#include "pirogue/pirogue.h"

namespace llama {

// As transformers has them: the temperature first, then the k likeliest tokens, then the fewest of those that
// have p of their chance.
struct Sampling {
  double temperature = 0;  // 0 always takes the likeliest
  int64_t top_k = 0;       // 0 for all
  double top_p = 1;
};

// A token for each row of `logits`, an f32[texts, vocabulary]. If the vocabulary is split, only a few numbers
// a text move.
pirogue::Expr sample(pirogue::Builder& b, const pirogue::Expr& logits, const Sampling& sampling);

}  // namespace llama
