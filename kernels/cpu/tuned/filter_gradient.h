#pragma once

#include "kernels/cpu/tuned/convolution.h"

namespace pirogue::cpu::tuned {

// The gradient of a convolution's filters, [outputs, inputs of a group, taps down, taps across], from its
// input and its result's gradient, both with the channels last. The convolution has one group, or one for
// each channel.
class FilterGradient {
 public:
  FilterGradient(const VectorKernels& kernels, const ConvolutionShape& shape, int threads);

  int64_t scratch_floats() const;
  void run(ThreadPool& pool, const float* input, const float* gradient, float* filters, float* scratch) const;

 private:
  int64_t taps() const { return shape_.down.taps * shape_.across.taps; }
  int64_t pixels() const { return shape_.batch * shape_.down.output * shape_.across.output; }
  int64_t input_floats() const;
  int64_t floats_per_thread() const;
  void copy_tap(const float* planes, int64_t row, Range pixels, float* to) const;
  void run_depthwise(ThreadPool& pool, const float* input, const float* gradient, float* filters,
                     float* scratch) const;

  const VectorKernels& kernels_;
  ConvolutionShape shape_;
  int threads_;
  int64_t row_blocks_;
};

}  // namespace pirogue::cpu::tuned
