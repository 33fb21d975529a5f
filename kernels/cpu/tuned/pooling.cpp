#include "kernels/cpu/tuned/pooling.h"

#include <algorithm>

namespace pirogue::cpu::tuned {
namespace {

// With few outputs, threads share the channels in pieces of this many.
constexpr int64_t kChannelPiece = 64;

}  // namespace

void Pooling::run(const VectorKernels& kernels, ThreadPool& pool, const float* input, float* output) const {
  const int64_t output_height = std::ssize(down);
  const int64_t rows = batch * output_height;
  if (rows == 0 || channels == 0) return;
  const int64_t piece = rows < pool.size() ? kChannelPiece : channels;
  const int64_t pieces = divide_up(channels, piece);
  const auto pool_row = [&](int64_t row, int64_t channel) {
    const Cell& ys = down[row % output_height];
    const float* top = input + (row / output_height * height + ys.inputs.begin) * width * channels + channel;
    float* out = output + row * std::ssize(across) * channels + channel;
    for (const Cell& xs : across) {
      const PixelWindow window{.first = top + xs.inputs.begin * channels,
                               .height = ys.inputs.size(),
                               .width = xs.inputs.size(),
                               .row_stride = width * channels,
                               .pixel_stride = channels,
                               .channels = std::min(piece, channels - channel)};
      if (takes_max) {
        kernels.window_max(window, out);
      } else {
        kernels.window_sum(window, 1 / static_cast<float>(ys.divisor * xs.divisor), out);
      }
      out += channels;
    }
  };
  const int64_t floats_per_task = divide_up(height, output_height) * width * piece;
  pool.run_ranges(rows * pieces, 8192 / (floats_per_task + 1), [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) pool_row(task / pieces, task % pieces * piece);
  });
}

}  // namespace pirogue::cpu::tuned
