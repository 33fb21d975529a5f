#include "kernels/cpu/tuned/winograd.h"

#include <algorithm>
#include <array>
#include <atomic>

namespace pirogue::cpu::tuned {
namespace {

// Each block reads all the filters, so it needs enough tiles to repay that, and few enough to stay in cache.
constexpr int64_t kMostBlockTiles = 24;
// The columns that are multiplied and transformed back at a time.
constexpr int64_t kPassColumns = 64;

// The filter as a polynomial, at each point, over the Lagrange denominator that the other transforms omit.
template <int kTaps>
[[gnu::always_inline]] inline std::array<float, 6> transform_taps(const float* g, int stride) {
  constexpr double a = kWinogradNear, b = kWinogradFar;
  const double g0 = g[0], last = g[(kTaps - 1) * stride];
  const auto at = [&](double point) {
    double value = last;
#pragma GCC unroll 4
    for (int tap = kTaps - 2; tap >= 0; --tap) value = g[tap * stride] + point * value;
    return value;
  };
  constexpr double kZero = 1 / (a * a * b * b);
  constexpr double kNear = 1 / (2 * a * a * (a * a - b * b));
  constexpr double kFar = 1 / (2 * b * b * (b * b - a * a));
  return {static_cast<float>(g0 * kZero),     static_cast<float>(at(a) * kNear),
          static_cast<float>(at(-a) * kNear), static_cast<float>(at(b) * kFar),
          static_cast<float>(at(-b) * kFar),  static_cast<float>(last)};
}

// Writes that column of each of the 36 `lines`.
template <int kTaps>
void transform_filter(const float* g, float (*lines)[kPanelColumns], int64_t column) {
  float down[kTaps * 6];
  for (int x = 0; x < kTaps; ++x) std::ranges::copy(transform_taps<kTaps>(g + x, kTaps), down + 6 * x);
  for (int y = 0; y < 6; ++y) {
    const std::array<float, 6> row = transform_taps<kTaps>(down + y, 6);
    for (int x = 0; x < 6; ++x) lines[6 * y + x][column] = row[x];
  }
}

// An odd number of cache lines, so that the 36 planes fall in different cache sets.
int64_t spread_plane(int64_t floats) { return (divide_up(floats, kPanelColumns) | 1) * kPanelColumns; }

}  // namespace

void WinogradConvolution::transform_filters(ThreadPool& pool, const float* filters, int64_t outputs,
                                            int64_t inputs, int64_t taps, float* packed) {
  const int64_t plane_stride = packed_floats(inputs, outputs);
  pool.run(divide_up(outputs, kPanelColumns), [&](int64_t panel, int) {
    const int64_t columns = std::min(kPanelColumns, outputs - panel * kPanelColumns);
    for (int64_t input = 0; input < inputs; ++input) {
      float lines[kPlanes][kPanelColumns] = {};
      for (int64_t column = 0; column < columns; ++column) {
        const float* g = filters + ((panel * kPanelColumns + column) * inputs + input) * taps * taps;
        (taps == 3 ? transform_filter<3> : transform_filter<5>)(g, lines, column);
      }
      for (int64_t plane = 0; plane < kPlanes; ++plane) {
        std::copy_n(lines[plane], kPanelColumns,
                    packed + plane * plane_stride + (panel * inputs + input) * kPanelColumns);
      }
    }
  });
}

WinogradConvolution::WinogradConvolution(const VectorKernels& kernels, const ConvolutionShape& shape,
                                         int threads)
    : kernels_(kernels),
      shape_(shape),
      down_{shape.down.output, shape.down.taps, shape.down.dilation},
      across_{shape.across.output, shape.across.taps, shape.across.dilation},
      tiles_down_(down_.count()),
      tiles_across_(across_.count()),
      input_row_(round_up(shape.input_channels, kPanelColumns)) {
  const int64_t tiles = shape.batch * tiles_down_ * tiles_across_;
  tile_blocks_ = std::max<int64_t>(divide_up(tiles, kMostBlockTiles), 1);
  // Sharing the columns repeats the input transform, so it is done only when the tiles are too few.
  column_blocks_ = std::clamp<int64_t>(divide_up(shape.output_channels, kPassColumns), 1,
                                       divide_up(threads, tile_blocks_));
  if (column_blocks_ == 1) tile_blocks_ = round_up(tile_blocks_, threads);
  const int64_t block_tiles = divide_up(tiles, tile_blocks_);
  input_plane_ = spread_plane(block_tiles * input_row_);
  product_plane_ = spread_plane(block_tiles * kPassColumns);
}

int64_t WinogradConvolution::scratch_floats_per_thread() const {
  return kPlanes * (input_plane_ + product_plane_ + input_row_);
}

WinogradConvolution::Corner WinogradConvolution::corner_of(int64_t tile) const {
  const int64_t row = tile / tiles_across_;
  return {row / tiles_down_, down_.first_output(row % tiles_down_),
          across_.first_output(tile % tiles_across_)};
}

// What is usual is told from a few pixels, spread over the image: the lower quartile of their largest
// channels.
float WinogradConvolution::largest_safe_peak(const float* input, int64_t image) const {
  constexpr float kMostTimesUsual = 512;
  constexpr int64_t kSamples = 8;
  const int64_t height = shape_.down.input, width = shape_.across.input, channels = shape_.input_channels;
  if (height * width == 0) return 0;
  std::array<float, kSamples> sizes{};
  for (int64_t i = 0; i < kSamples; ++i) {
    const int64_t y = (2 * i + 1) * height / (2 * kSamples),
                  x = (2 * (3 * i % kSamples) + 1) * width / (2 * kSamples);
    const float* pixel = input + ((image * height + y) * width + x) * channels;
    sizes[i] = kernels_.largest_magnitude(pixel, channels);
  }
  std::sort(sizes.begin(), sizes.end());
  return kMostTimesUsual * sizes[kSamples / 4];
}

// A tile that leaves the image is first copied into `patch`, among zeros. Returns its peak, as the kernel
// does.
float WinogradConvolution::transform_tile(const float* input, int64_t tile, float* patch,
                                          float* planes) const {
  const Corner corner = corner_of(tile);
  const int64_t channels = shape_.input_channels;
  const int64_t height = shape_.down.input, width = shape_.across.input;
  const int64_t top = corner.y - shape_.down.padding, left = corner.x - shape_.across.padding;
  const auto pixel = [&](int64_t y, int64_t x) {
    return input + ((corner.image * height + y) * width + x) * channels;
  };
  const int64_t down = down_.dilation, across = across_.dilation;
  if (top >= 0 && left >= 0 && top + 5 * down < height && left + 5 * across < width) {
    return kernels_.winograd_input(pixel(top, left), down * width * channels, across * channels, channels,
                                   planes, input_plane_);
  }
  for (int64_t place = 0; place < kPlanes; ++place) {
    const int64_t y = top + place / 6 * down, x = left + place % 6 * across;
    if (y >= 0 && y < height && x >= 0 && x < width) {
      std::copy_n(pixel(y, x), channels, patch + place * channels);
    } else {
      std::fill_n(patch + place * channels, channels, 0.F);
    }
  }
  return kernels_.winograd_input(patch, 6 * channels, channels, channels, planes, input_plane_);
}

bool WinogradConvolution::finish_tile(const float* planes, int64_t tile, Range columns,
                                      const Epilogue& epilogue, float* output) const {
  const Corner corner = corner_of(tile);
  const int64_t channels = shape_.output_channels;
  const int64_t offset =
      ((corner.image * shape_.down.output + corner.y) * shape_.across.output + corner.x) * channels +
      columns.begin;
  const Epilogue here = epilogue.at(offset, columns.begin);
  const WinogradTile job{.side = down_.side(),
                         .planes = planes,
                         .plane_stride = product_plane_,
                         .channels = columns.size(),
                         .height = down_.outputs_from(corner.y),
                         .width = across_.outputs_from(corner.x),
                         .row_stride = down_.dilation * shape_.across.output * channels,
                         .pixel_stride = across_.dilation * channels,
                         .epilogue = here.first_pass(),
                         .output = output + offset};
  const bool finite = kernels_.winograd_output(job);
  for (int64_t y = 0; y < job.height && here.needs_second_pass(); ++y) {
    float* row = job.output + y * job.row_stride;
    kernels_.activate(row, row, job.width, job.channels, job.pixel_stride, here);
  }
  return finite;
}

bool WinogradConvolution::run(ThreadPool& pool, const float* input, const float* filters,
                              const Epilogue& epilogue, float* output, float* scratch) const {
  const int64_t inputs = shape_.input_channels, outputs = shape_.output_channels;
  const int64_t image_tiles = tiles_down_ * tiles_across_, tile_count = shape_.batch * image_tiles;
  std::atomic<bool> is_sound = true;
  pool.run(tile_blocks_ * column_blocks_, [&](int64_t task, int thread) {
    const Range tiles = part_of(tile_count, 1, tile_blocks_, task / column_blocks_);
    const Range all_columns = part_of(outputs, kPassColumns, column_blocks_, task % column_blocks_);
    float* transformed = scratch + thread * scratch_floats_per_thread();
    float* products = transformed + kPlanes * input_plane_;
    float* patch = products + kPlanes * product_plane_;
    float limit = 0;
    for (int64_t row = 0; row < tiles.size(); ++row) {
      const int64_t tile = tiles.begin + row;
      if (row == 0 || tile % image_tiles == 0) limit = largest_safe_peak(input, tile / image_tiles);
      if (transform_tile(input, tile, patch, transformed + row * input_row_) > limit) is_sound = false;
    }
    if (!is_sound) return;
    for (int64_t left = all_columns.begin; left < all_columns.end; left += kPassColumns) {
      const Range columns{left, std::min(left + kPassColumns, all_columns.end)};
      for (int64_t plane = 0; plane < kPlanes; ++plane) {
        const float* weights = filters + plane * packed_floats(inputs, outputs) + left * inputs;
        const float* next = plane + 1 < kPlanes ? weights + packed_floats(inputs, outputs) : nullptr;
        multiply_rows(kernels_, transformed + plane * input_plane_, input_row_, tiles.size(), inputs,
                      {weights, inputs, columns.size(), next}, {0, columns.size()}, {},
                      products + plane * product_plane_, kPassColumns);
      }
      for (int64_t row = 0; row < tiles.size(); ++row) {
        if (!finish_tile(products + row * kPassColumns, tiles.begin + row, columns, epilogue, output))
          is_sound = false;
      }
    }
  });
  return is_sound;
}

}  // namespace pirogue::cpu::tuned
