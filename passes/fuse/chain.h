#pragma once

#include <vector>

#include "passes/fuse/facts.h"

namespace pirogue {

// A product or a convolution, and the ops after it that one fused op can stand for. Each op is the only
// reader of the one before it.
struct Chain {
  enum class Role : uint8_t {
    Product,
    // Reshapes, transposes or slices so that every element keeps its column. It is done again after the fused
    // op.
    Move,
    // These two apply one number to each column: at load, or to the sums as they are made.
    FoldedIntoWeights,
    AppliedToSums,
    Residual,
    Activation,
  };
  struct Link {
    Op op;
    Role role;
    int other = 0;  // of a binary op, the operand that is not the chain's
  };
  std::vector<Link> links;
  bool has_load_time_weights = false;
};

// The chains of every block. No op is in two, and none spans blocks or has an op whose result `huge` marks.
std::vector<Chain> find_chains(const Module& module, const Target& target, Sizes sizes,
                               const std::vector<bool>& huge);

}  // namespace pirogue
