#pragma once

#include "kernels/cpu/machine_limits.h"
#include "pirogue/model.h"

namespace pirogue::cuda {

// What the current GPU does in a large product of that precision, and in a copy too large for its cache.
// Takes 4 MiB of its memory for each multiprocessor.
cpu::MachineLimits measure_limits(Precision precision);

}  // namespace pirogue::cuda
