#pragma once

#include <cstdint>
#include <vector>

#include "passes/spmd/strategy.h"

namespace pirogue {

// A set of mesh axes, one bit each.
using AxisMask = uint32_t;

// How a tensor at an op is sharded.
struct Held {
  const Sharding* sharding = nullptr;  // null for an operand that is left out, or a result that is free
  // The axes that split it only because that was the cheapest way out of a conflict or a reduction. They
  // give way to those that stem from annotations.
  AxisMask loose = 0;
  const Sharding* hint = nullptr;  // of a free result; see find_hints
  // An op runs on the mesh of a weight that it reads, unless its result is annotated with another. That is
  // what makes a stage.
  bool is_weight = false;
};

struct Candidate {
  Placement placement;
  AxisMask loose = 0;  // of the results
};

enum class Freedom : uint8_t {
  // An axis on which the tensors agree stays on its factor. One that is in conflict, is partial or cannot
  // stay may go to any factor, or to none.
  SettleConflicts,
  // Axes stay where they can and are otherwise dropped; partial operands are reduced where they lie.
  KeepSplits,
};

// The ways to run an op that are worth comparing; at least one. `world` is a mesh of all ranks.
std::vector<Candidate> candidates_for(const Signature& op, const Rule& rule,
                                      const std::vector<Held>& operands, const std::vector<Held>& results,
                                      const MeshRef& world, Freedom freedom);

}  // namespace pirogue
