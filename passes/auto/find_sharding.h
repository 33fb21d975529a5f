#pragma once

#include "passes/auto/problem.h"
#include "pirogue/schedule.h"

namespace pirogue {

// The meshes, annotations and schedule that a search proposes, and what is predicted of them.
struct Proposal {
  std::vector<Mesh> meshes;
  std::vector<Annotation> annotations;  // to follow the user's
  Schedule schedule;
  PlanOutcome outcome;
};

// The fastest shardings of all values that keep within `limit` bytes, or else those that need the least. With
// `ranks` it chooses a mesh of that many, for a program that has none. The program has no schedule.
Proposal find_sharding(const Problem& problem, int ranks, double limit);

}  // namespace pirogue
