#pragma once

// What the `fuse` pass and the kernels agree on of the fused ops that a transformer's layers become.

#include <optional>

#include "ir/type.h"

namespace pirogue {

// The places of the operands of fused_products.
enum JoinedOperand : int { kJoinedInput, kNormScale, kNormBias };
inline constexpr int kMostJoinedProducts = 3;
constexpr int joined_weights(int product) { return kNormBias + 1 + 2 * product; }
constexpr int joined_bias(int product) { return joined_weights(product) + 1; }

// Those of fused_cache_write.
enum CacheOperand : int {
  kCachedKeys,
  kCachedValues,
  kNewKeys,
  kNewValues,
  kWritePosition,
  kQueries,
  kCosines,
  kSines
};

// How many neighbouring rows of x share a row of a table that is broadcast against it. Nothing unless the
// table has whole rows, and x goes through them in order, over and over.
std::optional<int64_t> rows_sharing_angles(const Shape& x, const Shape& table);

}  // namespace pirogue
