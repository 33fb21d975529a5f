#pragma once

#include <cuda_runtime_api.h>

#include "kernels/cuda/images/image.h"

namespace pirogue::cuda {

// As a PoolCell of ir/ops/sliding.h.
struct PoolSpan {
  int64_t begin;
  int64_t size;
  int64_t divisor;
};

struct Pooling {
  ImageLayout input;
  ImageLayout output;
  const PoolSpan* rows;  // for each of the result's
  const PoolSpan* columns;
  // If the input is a part of the plane, what each of its rows and columns adds to a place in the whole.
  const int64_t* row_places;
  const int64_t* column_places;
  int64_t largest_window;
  bool is_max;
};

// T is a float type. `places` may be null.
template <class T>
void launch_pooling(const Pooling& pooling, const T* x, T* out, int32_t* places, cudaStream_t stream);

}  // namespace pirogue::cuda
