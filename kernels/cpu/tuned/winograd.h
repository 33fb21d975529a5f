#pragma once

#include <cstdint>

#include "ir/ops/winograd_tiles.h"
#include "kernels/cpu/tuned/convolution.h"

namespace pirogue::cpu::tuned {

// A 3x3 or 5x5 convolution with no stride or groups, by Winograd's method: 36 multiplications for each 4x4 or
// 2x2 tile of outputs, where the direct way takes 144 or 100.
class WinogradConvolution {
 public:
  static constexpr int64_t kPlanes = 36;

  // From [outputs, inputs, taps, taps] to kPlanes packed [inputs, outputs] matrices.
  static void transform_filters(ThreadPool& pool, const float* filters, int64_t outputs, int64_t inputs,
                                int64_t taps, float* packed);

  WinogradConvolution(const VectorKernels& kernels, const ConvolutionShape& shape, int threads);

  int64_t scratch_floats_per_thread() const;

  // Returns false if a sum is not finite, or if a pixel is hundreds of times as large as is usual in its
  // image. The transforms spread such a value, or its rounding error, over outputs whose windows do not hold
  // it, so the caller should then convolve directly.
  bool run(ThreadPool& pool, const float* input, const float* filters, const Epilogue& epilogue,
           float* output, float* scratch) const;

 private:
  struct Corner {
    int64_t image;
    int64_t y;
    int64_t x;
  };
  Corner corner_of(int64_t tile) const;
  float largest_safe_peak(const float* input, int64_t image) const;
  float transform_tile(const float* input, int64_t tile, float* patch, float* planes) const;
  bool finish_tile(const float* planes, int64_t tile, Range columns, const Epilogue& epilogue,
                   float* output) const;

  const VectorKernels& kernels_;
  ConvolutionShape shape_;
  WinogradTiles down_;
  WinogradTiles across_;
  int64_t tiles_down_;
  int64_t tiles_across_;
  int64_t tile_blocks_;
  int64_t column_blocks_;
  // The scratch holds kPlanes matrices of transformed inputs and kPlanes of products, a row for each tile.
  int64_t input_row_;
  int64_t input_plane_;
  int64_t product_plane_;
};

}  // namespace pirogue::cpu::tuned
