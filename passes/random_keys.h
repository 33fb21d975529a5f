#pragma once

#include <string_view>

#include "ir/module.h"

namespace pirogue {

// The state, an i64[], from which a run's random values follow. A session starts it from its seed.
inline constexpr std::string_view kRandomKeyState = "pirogue.random_key";

// Whether the op is random and has no seed of its own.
bool wants_random_key(const Op& op);

// Makes each random op with no seed of its own draw from a key, which changes with each run and with each
// turn of the loops around the op. The key is data, so no executable, kernel or CUDA graph depends on it.
void add_random_keys(Module& module);

// The key of a session's first run.
Tensor first_random_key(uint64_t seed);

}  // namespace pirogue
