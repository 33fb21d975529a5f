#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace pirogue::cuda {

// An RMS norm of each row, or if it is `centred` a layer norm.
struct RowNorm {
  const float* scale = nullptr;  // either may be null
  const float* bias = nullptr;
  float epsilon = 0;
  bool centred = false;
};

// T is F16, BF16 or float.
template <class T>
void launch_row_norm(const RowNorm& norm, const T* x, T* result, int64_t rows, int length,
                     cudaStream_t stream);

}  // namespace pirogue::cuda
