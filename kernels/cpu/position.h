#pragma once

#include <cstdint>

#include "ir/support/error.h"

namespace pirogue::cpu {

// Where `rows` new rows go in a cache. Fails unless they lie within `capacity`.
inline int64_t checked_position(int64_t position, int64_t rows, int64_t capacity) {
  if (position < 0 || position > capacity - rows)
    fail("{} rows at position {} do not fit in {}", rows, position, capacity);
  return position;
}

}  // namespace pirogue::cpu
