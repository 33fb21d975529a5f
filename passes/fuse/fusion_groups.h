#pragma once

#include <vector>

#include "passes/fuse/support.h"

namespace pirogue {

// A product or a convolution, and the ops after it that one fused op can stand for. Each op is the only
// reader of the one before it.
struct FusionGroup {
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
  struct Member {
    Op op;
    Role role;
    int other = 0;  // of a binary op, the operand that is not the group's
  };
  std::vector<Member> members;
  bool has_load_time_weights = false;
};

// The groups of every block. No op is in two, and none spans blocks or has an op whose result `huge` marks.
std::vector<FusionGroup> find_fusion_groups(const Module& module, const Target& target, Sizes sizes,
                                            const std::vector<bool>& huge);

}  // namespace pirogue
