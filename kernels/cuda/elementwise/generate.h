#pragma once

#include <cuda_runtime_api.h>

#include "kernels/common/generate.h"
#include "kernels/cuda/strided_offsets.h"

namespace pirogue::cuda {

// T is double or int64_t.
template <class T>
void launch_arange(const Progression<T>& values, T* out, int64_t count, cudaStream_t stream);
// `key` lies on the device, so that a graph that is launched again draws new values. It may be null.
void launch_random(const RandomValues& values, const int64_t* key, const StridedOffsets& offsets, double* out,
                   int64_t count, cudaStream_t stream);

}  // namespace pirogue::cuda
