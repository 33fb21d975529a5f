#pragma once

#include "pirogue/model.h"

namespace pirogue::testing {

// A step of training for a small language model of random layers, on random stages that split its batch, its
// weights or its sequences, under a random schedule.
struct TrainingCase {
  explicit TrainingCase(uint64_t seed);

  Program plain;  // on one rank, with no schedule
  Program scaled;
  Inputs inputs;
};

}  // namespace pirogue::testing
