#pragma once

// Our ops mean what Paddle 3.2's do. An op of an imported model means what it did in the Paddle that wrote
// it.

#include <cstdint>

#include "ir/emitter.h"

namespace pirogue {

// As a ProgramDesc numbers them: 2.6.2 is 2006002.
constexpr int64_t paddle_release(int64_t major, int64_t minor) { return major * 1'000'000 + minor * 1'000; }

// Adds `op`, or the ops that do what it did in that release.
Values add_as_in_release(int64_t release, Op op, Emitter& emitter);

}  // namespace pirogue
