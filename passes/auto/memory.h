#pragma once

#include <vector>

#include "ir/module.h"

namespace pirogue {

// The bytes that one rank needs. They follow from the program alone: a back end may share or fuse some
// activations away, and may pad the weights that it packs.
struct RankMemory {
  int64_t weights = 0;  // as the run reads them, after the work that is done at load
  int64_t states = 0;
  int64_t working = 0;  // inputs, outputs and activations, at the step where most are alive

  int64_t peak() const { return weights + states + working; }
};

// Of a global program after `insert-reshard`. A value whose shape depends on data is not counted.
std::vector<RankMemory> memory_by_rank(const Module& module);

}  // namespace pirogue
