#pragma once

#include <cstdint>
#include <vector>

#include "kernels/cpu/tuned/gemm.h"
#include "kernels/cpu/tuned/image_window.h"

namespace pirogue::cpu::tuned {

// A convolution from [batch, height, width, input_channels] to the same layout.
struct ConvolutionShape {
  int64_t batch = 1;
  WindowAxis down;
  WindowAxis across;
  int64_t input_channels = 1;
  int64_t output_channels = 1;
  int64_t groups = 1;
};

// A product of the image with packed filters. Each output pixel is a row of the product, read where it lies
// as a few runs of floats, so no matrix of windows is ever built. Only where windows leave the image is the
// band of rows that a block needs copied once, with a border of zeros.
//
// The filters are, for each group, the packed [taps down * taps across * inputs, outputs] of that group.
class Convolution {
 public:
  Convolution(const VectorKernels& kernels, const ConvolutionShape& shape);

  int64_t scratch_floats_per_thread() const { return scratch_floats_; }
  void run(ThreadPool& pool, const float* input, const float* filters, const Epilogue& epilogue,
           float* output, float* scratch) const;

 private:
  void locate_rows(const float* image, Range pixels, float* band, const float** rows) const;

  const VectorKernels& kernels_;
  ConvolutionShape shape_;
  bool pads_;
  int64_t row_floats_;  // of the image or, with padding, of the band
  int64_t segment_depth_;
  std::vector<int64_t> segments_;
  int64_t scratch_floats_ = 0;
};

// One filter for each channel; `filters` is [taps down, taps across, channels].
void depthwise_convolution(const VectorKernels& kernels, ThreadPool& pool, const ConvolutionShape& shape,
                           const float* input, const float* filters, const Epilogue& epilogue, float* output);

}  // namespace pirogue::cpu::tuned
