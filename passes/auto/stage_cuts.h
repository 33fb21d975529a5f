#pragma once

#include "ir/sharding/annotations.h"
#include "passes/auto/cluster.h"

namespace pirogue {

// Gives each of `stages` a stretch of a forward pass, so that the slowest is as quick as can be. `forward`
// has been through completion on a mesh like theirs. The annotations put its weights and states on their
// stages, and what is handed on; they name only values that `original` has. `passes` is how many forward
// passes the work amounts to.
std::vector<Annotation> cut_into_stages(const Module& forward, const Module& original,
                                        const std::vector<MeshRef>& stages, const Cluster& cluster,
                                        double passes);

}  // namespace pirogue
