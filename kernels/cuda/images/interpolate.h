#pragma once

#include <cuda_runtime_api.h>

#include "kernels/cuda/images/image.h"

namespace pirogue::cuda {

// As an InterpolationAxis of ir/ops/sliding.h, with the sources as offsets in elements.
struct ResizeAxis {
  int taps;
  const int64_t* sources;
  const float* weights;
};

struct Resize {
  ImageLayout input;
  ImageLayout output;
  ResizeAxis rows;
  ResizeAxis columns;
};

// Goes by element size, so it serves every element type.
void launch_nearest(const Resize& resize, const void* x, void* out, size_t element_bytes,
                    cudaStream_t stream);
// T is a float type.
template <class T>
void launch_blend(const Resize& resize, const T* x, T* out, cudaStream_t stream);

}  // namespace pirogue::cuda
