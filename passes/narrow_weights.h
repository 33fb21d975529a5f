#pragma once

#include "passes/pass.h"
#include "pirogue/weights.h"

namespace pirogue {

struct NarrowedWeights {
  int count = 0;
  int kept_wider = 0;  // of those, in six bits where int4 was asked for
  int64_t bytes_before = 0;
  int64_t bytes_after = 0;
};

// Has the products and embeddings of a translated program read their parameters through ops that narrow them.
// Like `minimize` it edits the program, and is no pass: it changes the result.
NarrowedWeights add_narrowing(Module& module, WeightFormat format);

// Makes a parameter of what each of those ops gives, if its weight is there.
void store_narrowed_weights(Module& module, const LoadValues& load);

}  // namespace pirogue
