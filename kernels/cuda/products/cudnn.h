#pragma once

#include "ir/ops/sliding.h"
#include "kernels/cuda/products/method.h"

namespace pirogue::cuda {

// cuDNN counts a tensor's elements in 32 bits.
inline constexpr int64_t kMostCudnnElements = INT32_MAX;

// Whether the window gives the same results with `pad_before` on both sides, as cuDNN's quick engines need.
bool is_evenly_padded(const SlidingAxis& axis, bool transposed);

// cuDNN's ways to do a convolution of floats: with the epilogue if it has that one, and then without. They
// are deterministic and add the plain products: no FFT and no Winograd. x is the image and y the filter,
// which has the image's layout: with the channels last, its dim 1 comes last. A batch of over `most_elements`
// is done in equal parts.
std::vector<MethodSource> cudnn_methods(const ConvGeometry& geometry, bool transposed, DType dtype,
                                        const Epilogue& epilogue, Context& context,
                                        int64_t most_elements = kMostCudnnElements);

}  // namespace pirogue::cuda
