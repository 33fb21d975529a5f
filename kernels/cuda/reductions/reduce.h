#pragma once

#include <cuda_runtime_api.h>

#include "kernels/cuda/movement/box_launch.h"

namespace pirogue::cuda {

// Reduces [outer, length, inner] to [outer, parts, inner]. With more than one part, another fold follows.
struct Fold {
  enum class Rounding : uint8_t { None, ToF16, ToBF16 };

  int64_t outer;
  int64_t length;
  int64_t inner;
  int64_t parts;
  int64_t divisor;  // 1, but in the last fold of a mean
  Combining combining;
  Rounding rounding;  // with none the result is of Wide<T>
};

template <class T>
void launch_fold(const Fold& fold, const void* x, void* result, Wide<T> identity, cudaStream_t stream);

}  // namespace pirogue::cuda
