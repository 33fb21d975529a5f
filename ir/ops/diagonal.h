#pragma once

#include <algorithm>
#include <cstdint>

namespace pirogue {

// Where a diagonal of a matrix lies. `offset` counts to the right of the main one.
struct Diagonal {
  int64_t first_row;
  int64_t first_column;
  int64_t length;  // negative if it passes wide of the matrix

  Diagonal(int64_t rows, int64_t columns, int64_t offset)
      : first_row(-std::clamp<int64_t>(offset, -rows - 1, 0)),
        first_column(std::clamp<int64_t>(offset, 0, columns + 1)),
        length(std::min(rows - first_row, columns - first_column)) {}
};

}  // namespace pirogue
