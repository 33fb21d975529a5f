#pragma once

#include "kernels/cuda/device.cuh"
#include "kernels/cuda/position.h"

namespace pirogue::cuda {

// -1 if the rows do not fit there, which is reported as cause 0.
__device__ __forceinline__ int64_t read_position(const Position& position) {
  const int64_t first = position.index[0];
  if (first >= 0 && first <= position.capacity - position.rows) return first;
  if (threadIdx.x == 0) report(position.fault, 0, position.rows, first, position.capacity);
  return -1;
}

}  // namespace pirogue::cuda
