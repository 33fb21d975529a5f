#pragma once

#include "passes/auto/cluster.h"

namespace pirogue {

// Measures this machine, with its cores shared among that many thread ranks. It takes about a second.
Cluster calibrate(int ranks);

}  // namespace pirogue
