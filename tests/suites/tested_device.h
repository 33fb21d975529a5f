#pragma once

// The suites that hold for every back end are linked into several programs, each of which defines these.

#include <cstdint>

#include "pirogue/model.h"

namespace pirogue::testing {

// `options`, for the device that this program tests. Where the number of GPUs is simulated, `seed` picks it.
CompileOptions on_tested_device(CompileOptions options = {}, uint64_t seed = 0);
// How many of a suite's usual `cases` to run there: at least one.
int64_t tested_share(int64_t cases);

}  // namespace pirogue::testing
