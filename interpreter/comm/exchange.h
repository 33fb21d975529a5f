#pragma once

#include <vector>

#include "ir/move.h"
#include "kernels/cpu/assembly.h"

namespace pirogue {

// One rank's share of a communication op, planned once.
struct Exchange {
  // The ranks offer a buffer each, and each assembles its result from the offers.
  struct Round {
    cpu::Assembly assembly;
    std::vector<int> readers;    // the other ranks that take from this one
    int64_t bytes_received = 0;  // from other ranks
    bool offers_result = false;  // it offers what earlier rounds put in the result, not the operand
  };

  Exchange(const Move& move, DType dtype, int rank);

  // Equally many on every rank.
  std::vector<Round> rounds;
};

}  // namespace pirogue
