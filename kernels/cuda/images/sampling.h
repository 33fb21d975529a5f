#pragma once

#include <cuda_runtime_api.h>

#include "kernels/common/sampling.h"
#include "kernels/cuda/element.h"
#include "kernels/cuda/runtime/fault.h"

namespace pirogue::cuda {

enum RoiFault : uint32_t { kBadBoxCount, kWrongBoxTotal, kTooManySamples };

// In these, T is float or double.

template <class T>
void launch_grid_sample(const GridSample& sampler, const T* x, const T* grid, T* out, cudaStream_t stream);

// Writes where each image's boxes begin, and where the last one's end.
void launch_box_offsets(const RoiAlign& align, Indices counts, int64_t* offsets, FaultSink fault,
                        cudaStream_t stream);

template <class T>
void launch_roi_align(const RoiAlign& align, const T* x, const T* boxes, const int64_t* offsets, T* out,
                      FaultSink fault, cudaStream_t stream);

}  // namespace pirogue::cuda
