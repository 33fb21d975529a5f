#pragma once

#include "passes/auto/find_sharding.h"

namespace pirogue {

// Searches the usual forms of parallelism together, for a program with no annotations: stages, in each of
// which the first axis splits the batch and any others the weights, under a schedule. With no `stages` it
// chooses their number, if it is also to choose the mesh.
Proposal find_layout(const Problem& problem, int ranks, int stages, double limit);

}  // namespace pirogue
