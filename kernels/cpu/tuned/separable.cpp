#include "kernels/cpu/tuned/separable.h"

#include <cstring>

namespace pirogue::cpu::tuned {

SeparableConvolution::SeparableConvolution(const ConvolutionShape& depthwise, int64_t inputs, int64_t outputs,
                                           bool has_before, bool has_after, int threads)
    : shape_(depthwise), inputs_(inputs), outputs_(outputs), bands_(threads) {
  constexpr int64_t kStepFloats = 1 << 15, kLeastPixels = 96;
  const WindowAxis &down = shape_.down, &across = shape_.across;
  const int64_t wide_row = across.input * shape_.input_channels,
                filtered_row = across.output * shape_.input_channels;
  step_rows_ = std::min(
      down.output, std::max(kStepFloats / (down.stride * wide_row), divide_up(kLeastPixels, across.output)));
  // Neighbouring bands both make the rows that their windows share. If bands would be too low for that, all
  // threads do each stage together.
  const int64_t least_rows = has_before ? 3 * (down.reach(1) - 1) : 3;
  if (threads > 1 && shape_.batch * down.output < threads * std::max<int64_t>(least_rows / down.stride, 3)) {
    bands_ = 1;
    step_rows_ = down.output;
  }
  wide_floats_ =
      has_before ? round_up(std::min(down.reach(step_rows_), down.input) * wide_row, kPanelColumns) : 0;
  filtered_floats_ = has_after ? round_up(step_rows_ * filtered_row, kPanelColumns) : 0;
}

// `rows` count through the whole batch.
void SeparableConvolution::run_band(ThreadPool& pool, const float* x, const std::array<Stage, 3>& stages,
                                    Range rows, float* y, float* scratch) const {
  const auto& [before, depthwise, after] = stages;
  const WindowAxis &down = shape_.down, &across = shape_.across;
  const int64_t channels = shape_.input_channels, wide_row = across.input * channels;
  Range held;  // the rows that the scratch has
  for (int64_t row = rows.begin, count = 0; row < rows.end; row += count) {
    const int64_t top = down.position(row % down.output, 0), image_top = row / down.output * down.input;
    count = std::min({step_rows_, rows.end - row, down.output - row % down.output});
    const Range read = {image_top + std::clamp<int64_t>(top, 0, down.input),
                        image_top + std::clamp<int64_t>(top + down.reach(count), 0, down.input)};
    if (before.weights != nullptr) {
      const int64_t kept = std::max<int64_t>(held.end - read.begin, 0);
      if (kept > 0)
        std::memmove(scratch, scratch + (read.begin - held.begin) * wide_row,
                     kept * wide_row * sizeof(float));
      gemm(kernels_, pool, x + (read.begin + kept) * across.input * inputs_,
           (read.size() - kept) * across.input, {before.weights, inputs_, channels}, before.epilogue,
           scratch + kept * wide_row);
      held = read;
    }
    ConvolutionShape part = shape_;
    part.batch = 1;
    part.down = {read.size(), count, down.taps, down.stride, down.dilation, read.begin - image_top - top};
    const int64_t offset = row * across.output * outputs_;
    float* filtered = after.weights != nullptr ? scratch + wide_floats_ : y + offset;
    depthwise_convolution(kernels_, pool, part,
                          before.weights != nullptr ? scratch : x + read.begin * wide_row, depthwise.weights,
                          depthwise.epilogue.at(offset, 0), filtered);
    if (after.weights != nullptr)
      gemm(kernels_, pool, filtered, count * across.output, {after.weights, channels, outputs_},
           after.epilogue.at(offset, 0), y + offset);
  }
}

void SeparableConvolution::run(ThreadPool& pool, const float* x, const std::array<Stage, 3>& stages, float* y,
                               float* scratch) const {
  const int64_t rows = shape_.batch * shape_.down.output;
  if (bands_ == 1) return run_band(pool, x, stages, {0, rows}, y, scratch);
  pool.run(bands_, [&](int64_t band, int) {
    ThreadPool alone(1);
    run_band(alone, x, stages, part_of(rows, 1, bands_, band), y,
             scratch + band * (wide_floats_ + filtered_floats_));
  });
}

}  // namespace pirogue::cpu::tuned
