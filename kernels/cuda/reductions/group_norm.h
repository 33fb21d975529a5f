#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

#include "kernels/cuda/element.h"

namespace pirogue::cuda {

// Images as [batch, pixels, channels], none of which is 0.
struct GroupNorm {
  int64_t batch;
  int64_t pixels;
  int64_t channels;
  int64_t groups;
  double epsilon;

  size_t workspace_bytes() const;
};

// T is float, F16 or BF16. `scale` and `bias` may be null, and x may be the result.
template <class T>
void launch_group_norm(const GroupNorm& norm, const T* x, const float* scale, const float* bias, T* result,
                       void* workspace, cudaStream_t stream);

}  // namespace pirogue::cuda
