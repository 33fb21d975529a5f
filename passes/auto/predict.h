#pragma once

#include "passes/auto/cost_model.h"
#include "passes/spmd/strategy.h"

namespace pirogue {

// How long one run takes on the busiest rank.
struct Prediction {
  double compute_seconds = 0;
  double move_seconds = 0;
  double io_seconds = 0;  // feeding and fetching

  double idle_seconds = 0;  // while a pipeline fills and drains

  double seconds() const { return compute_seconds + move_seconds + io_seconds + idle_seconds; }
};

// Of a global program after `insert-reshard`.
Prediction predict(const Module& module, const Cluster& cluster);

// What `predict` will count for an op of the model's program if it is so placed, apart from the moves of its
// operands and results.
double placement_seconds(const CostModel& model, const Op& op, const Signature& signature, const Rule& rule,
                         const Placement& placement);

}  // namespace pirogue
