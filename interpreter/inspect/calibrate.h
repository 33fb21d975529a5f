#pragma once

#include "passes/auto/cluster.h"
#include "passes/auto/step_listener.h"

namespace pirogue {

// Measures this machine, with its cores shared among that many thread ranks. It takes about a second.
Cluster calibrate(int ranks, const StepListener& on_step = {});

}  // namespace pirogue
