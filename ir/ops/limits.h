#pragma once

// Bounds on the work and the memory that a few bytes of a program can ask of the passes. All are far above
// real use; docs/limits.md lists them.

#include <cstdint>

namespace pirogue {

// The results of a split, and the taps along one side of an `unfold`: each becomes an op.
inline constexpr int64_t kMostParts = 8192;

// A window that lists indices one by one is made only along a dim of at most this size.
inline constexpr int64_t kLongestListedDim = 65536;

// The entries of a table that a pass makes: prior boxes, or sequence offsets.
inline constexpr int64_t kLargestTable = int64_t{1} << 24;

inline constexpr int kMostEinsumOperands = 64;

}  // namespace pirogue
