#include "kernels/cpu/tuned/pooling.h"

#include <algorithm>

namespace pirogue::cpu::tuned {
namespace {

// With few outputs, threads share the channels in pieces of this many.
constexpr int64_t kChannelPiece = 64;

Range covered(const WindowAxis& axis, bool adaptive, int64_t out) {
  if (adaptive) return {out * axis.input / axis.output, divide_up((out + 1) * axis.input, axis.output)};
  const int64_t first = axis.position(out, 0);
  return {std::max<int64_t>(first, 0), std::min(first + axis.taps, axis.input)};
}

}  // namespace

void Pooling::run(const VectorKernels& kernels, ThreadPool& pool, const float* input, float* output) const {
  const int64_t rows = batch * down.output;
  if (rows == 0 || channels == 0) return;
  const int64_t piece = rows < pool.size() ? kChannelPiece : channels;
  const int64_t pieces = divide_up(channels, piece);
  const auto pool_row = [&](int64_t row, int64_t channel) {
    const Range ys = covered(down, adaptive, row % down.output);
    const float* top =
        input + (row / down.output * down.input + ys.begin) * across.input * channels + channel;
    for (int64_t x = 0; x < across.output; ++x) {
      const Range xs = covered(across, adaptive, x);
      const PixelWindow window{top + xs.begin * channels, ys.size(), xs.size(),
                               across.input * channels,   channels,  std::min(piece, channels - channel)};
      float* out = output + (row * across.output + x) * channels + channel;
      if (kind == Kind::kMax) {
        kernels.window_max(window, out);
      } else {
        const bool padded = kind == Kind::kMeanWithPadding && !adaptive;
        const int64_t count = padded ? down.taps * across.taps : ys.size() * xs.size();
        kernels.window_sum(window, 1 / static_cast<float>(count), out);
      }
    }
  };
  const int64_t floats_per_task = divide_up(down.input, down.output) * across.input * piece;
  pool.run_ranges(rows * pieces, 8192 / (floats_per_task + 1), [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) pool_row(task / pieces, task % pieces * piece);
  });
}

}  // namespace pirogue::cpu::tuned
