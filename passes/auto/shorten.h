#pragma once

#include "passes/auto/plan_search.h"
#include "passes/auto/problem.h"

namespace pirogue {

struct ShortPlan {
  std::vector<Annotation> annotations;  // to follow the user's
  PlanOutcome outcome;
};

// Finds few annotations from which completion arrives at `solution`, or at something as fast that takes no
// more memory than it does or than `memory_limit`. If there are none, it gives the nearest that it has met.
// `graph` is that of `problem.specialized()`, and `unplanned` the outcome with no annotation added.
ShortPlan shorten(const Problem& problem, const ChoiceGraph& graph, const Solution& solution,
                  const PlanOutcome& unplanned, double memory_limit);

}  // namespace pirogue
