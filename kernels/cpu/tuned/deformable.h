#pragma once

#include "ir/ops/sliding.h"
#include "kernels/cpu/tuned/gemm.h"

namespace pirogue::cpu::tuned {

// A deformable convolution, in NCHW. The image is turned so that a pixel's channels lie together. Each block
// of outputs then blends its windows, a vector of channels at a time, and multiplies them by the packed
// filters.
class DeformableConvolution {
 public:
  DeformableConvolution(const ConvGeometry& conv, int64_t deformable_groups, int threads);

  int64_t scratch_floats() const;
  // `mask` may be null.
  void run(ThreadPool& pool, const float* x, const float* offsets, const float* mask, const float* filters,
           float* y, float* scratch) const;

 private:
  void pack_filters(ThreadPool& pool, const float* filters, float* reordered, float* packed) const;
  void blend_windows(const float* image, const float* offsets, const float* mask, int64_t pixel,
                     float* windows) const;

  const VectorKernels& kernels_ = best_vector_kernels();
  ConvGeometry conv_;
  int64_t deformable_groups_;
  int threads_;
  int64_t taps_;
  int64_t pixels_;  // of an output
  int64_t inputs_;  // these three are of one group
  int64_t outputs_;
  int64_t depth_;
};

}  // namespace pirogue::cpu::tuned
