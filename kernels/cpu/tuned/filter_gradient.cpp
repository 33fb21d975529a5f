#include "kernels/cpu/tuned/filter_gradient.h"

#include <algorithm>
#include <tuple>

#include "kernels/cpu/tuned/streaming.h"

namespace pirogue::cpu::tuned {
namespace {

// The pixels of one slice of the sums. A block's taps and the slice's gradient then stay in the second-level
// cache.
constexpr int64_t kSlicePixels = 400;

}  // namespace

FilterGradient::FilterGradient(const VectorKernels& kernels, const ConvolutionShape& shape, int threads)
    : kernels_(kernels),
      shape_(shape),
      threads_(threads),
      row_blocks_(round_up(divide_up(shape.input_channels * taps(), BlockGrid::kMostRows), threads)) {}

int64_t FilterGradient::input_floats() const {
  return round_up(shape_.batch * shape_.down.input * shape_.across.input * shape_.input_channels,
                  kPanelColumns);
}

int64_t FilterGradient::floats_per_thread() const {
  return BlockGrid::kMostRows * (kSlicePixels + round_up(shape_.output_channels, kPanelColumns));
}

int64_t FilterGradient::scratch_floats() const {
  if (shape_.groups > 1) return (shape_.batch + 1) * taps() * shape_.input_channels;
  return input_floats() + packed_floats(pixels(), shape_.output_channels) + threads_ * floats_per_thread();
}

// What the filter's element `row`, of an input channel and a tap, meets at each of the output's pixels.
void FilterGradient::copy_tap(const float* planes, int64_t row, Range pixels, float* to) const {
  const WindowAxis &down = shape_.down, &across = shape_.across;
  const int64_t channel = row / taps(), tap_down = row % taps() / across.taps,
                first = across.position(0, row % across.taps);
  const int64_t inside_begin = divide_up(std::max<int64_t>(-first, 0), across.stride);
  const int64_t inside_end = divide_up(std::max<int64_t>(across.input - first, 0), across.stride);
  int64_t left = pixels.begin % across.output, y = pixels.begin / across.output % down.output,
          image = pixels.begin / across.output / down.output;
  std::fill_n(to, pixels.size(), 0.F);
  for (const float* const last = to + pixels.size(); to < last; left = 0) {
    const int64_t right = std::min(across.output, left + (last - to)), source = down.position(y, tap_down);
    const int64_t begin = std::max(left, inside_begin), count = std::min(right, inside_end) - begin;
    if (source >= 0 && source < down.input && count > 0) {
      const float* from = planes +
                          ((image * shape_.input_channels + channel) * down.input + source) * across.input +
                          first + begin * across.stride;
      if (across.stride == 1) std::copy_n(from, count, to + begin - left);
      for (int64_t x = 0; across.stride > 1 && x < count; ++x) to[begin - left + x] = from[x * across.stride];
    }
    to += right - left;
    if (++y == down.output) std::tie(y, image) = std::pair(0, image + 1);
  }
}

// A product whose depth is the pixels: a row for each input channel and tap, and a column for each output
// channel.
void FilterGradient::run(ThreadPool& pool, const float* input, const float* gradient, float* filters,
                         float* scratch) const {
  if (shape_.groups > 1) return run_depthwise(pool, input, gradient, filters, scratch);
  const int64_t rows = shape_.input_channels * taps(), columns = shape_.output_channels,
                slices = divide_up(pixels(), kSlicePixels);
  float* planes = scratch;
  float* packed = planes + input_floats();
  transpose(kernels_, pool, input, shape_.batch, shape_.down.input * shape_.across.input,
            shape_.input_channels, planes);
  pool.run(slices, [&](int64_t slice, int) {
    const Range part = part_of(pixels(), 1, slices, slice);
    pack_matrix(kernels_, {gradient + part.begin * columns, columns, 1}, part.size(), columns,
                packed + packed_floats(part.begin, columns));
  });
  pool.run(row_blocks_, [&](int64_t block, int thread) {
    const Range own = part_of(rows, kTileRows, row_blocks_, block);
    if (own.size() <= 0) return;
    float* met = packed + packed_floats(pixels(), columns) + thread * floats_per_thread();
    float* sums = met + BlockGrid::kMostRows * kSlicePixels;
    for (int64_t slice = 0; slice < slices; ++slice) {
      const Range part = part_of(pixels(), 1, slices, slice);
      for (int64_t row = 0; row < own.size(); ++row)
        copy_tap(planes, own.begin + row, part, met + row * kSlicePixels);
      multiply_rows(kernels_, met, kSlicePixels, own.size(), part.size(),
                    {packed + packed_floats(part.begin, columns), part.size(), columns}, {0, columns},
                    {.residual = slice > 0 ? sums : nullptr}, sums, columns);
    }
    kernels_.transpose(sums, columns, own.size(), columns, filters + own.begin, rows);
  });
}

// Each image has sums of its own, which are then added in order.
void FilterGradient::run_depthwise(ThreadPool& pool, const float* input, const float* gradient,
                                   float* filters, float* scratch) const {
  const WindowAxis &down = shape_.down, &across = shape_.across;
  const int64_t channels = shape_.input_channels, size = taps() * channels;
  std::fill_n(scratch, scratch_floats(), 0.F);
  pool.run(shape_.batch, [&](int64_t image, int) {
    for (int64_t y = 0; y < down.output; ++y) {
      const Range inside = down.taps_inside(y);
      for (int64_t tap = inside.begin * across.taps; tap < inside.end * across.taps; ++tap) {
        const int64_t first = across.position(0, tap % across.taps),
                      begin = divide_up(std::max<int64_t>(-first, 0), across.stride);
        const int64_t end =
            std::min(across.output, divide_up(std::max<int64_t>(across.input - first, 0), across.stride));
        if (end <= begin) continue;
        const int64_t pixel = (image * down.input + down.position(y, tap / across.taps)) * across.input +
                              first + begin * across.stride;
        kernels_.add_column_products(
            {input + pixel * channels, across.stride * channels},
            {gradient + ((image * down.output + y) * across.output + begin) * channels, channels},
            end - begin, channels, scratch + (image + 1) * size + tap * channels);
      }
    }
  });
  for (int64_t image = 1; image <= shape_.batch; ++image)
    kernels_.binary(BinaryOp::kAdd, {scratch}, {scratch + image * size}, 1, size, scratch);
  kernels_.transpose(scratch, channels, taps(), channels, filters, taps());
}

}  // namespace pirogue::cpu::tuned
