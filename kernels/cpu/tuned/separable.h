#pragma once

#include <array>

#include "kernels/cpu/tuned/convolution.h"

namespace pirogue::cpu::tuned {

// A depthwise convolution and the pointwise ones around it. Each thread takes a band of the result, and goes
// down it a few rows at a time, keeping only the rows that the windows still need.
class SeparableConvolution {
 public:
  struct Stage {
    const float* weights = nullptr;  // null if it is left out
    Epilogue epilogue;
  };

  // `inputs` and `outputs` are the channels before the first stage and after the last.
  SeparableConvolution(const ConvolutionShape& depthwise, int64_t inputs, int64_t outputs, bool has_before,
                       bool has_after, int threads);

  int64_t scratch_floats() const { return bands_ * (wide_floats_ + filtered_floats_); }
  void run(ThreadPool& pool, const float* x, const std::array<Stage, 3>& stages, float* y,
           float* scratch) const;

 private:
  void run_band(ThreadPool& pool, const float* x, const std::array<Stage, 3>& stages, Range rows, float* y,
                float* scratch) const;

  const VectorKernels& kernels_ = best_vector_kernels();
  ConvolutionShape shape_;
  int64_t inputs_;
  int64_t outputs_;
  int64_t bands_;
  int64_t step_rows_;
  int64_t wide_floats_;      // for the depthwise stage's input
  int64_t filtered_floats_;  // and for its output
};

}  // namespace pirogue::cpu::tuned
