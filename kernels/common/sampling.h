#pragma once

// Where grid_sample and roi_align read their NCHW images, for CPU and CUDA kernels alike.

#include <vector>

#include "kernels/common/neighbours.h"
#include "kernels/common/rounding.h"

namespace pirogue {

struct Signature;

struct GridSample {
  GridSample() = default;
  explicit GridSample(const Signature& op);

  int64_t images, channels, height, width;
  int64_t points;  // of one image
  bool nearest;
  bool align_corners;
  bool reflects;
  bool clamps;
  bool halves_away;

  // From [-1, 1] to pixels.
  PIROGUE_SCALAR double place(double coordinate, int64_t size) const {
    const auto last = static_cast<double>(size - 1);
    const double low = align_corners ? 0 : -0.5;
    const double extent = last - 2 * low;
    double distance = scalar::rounded_product((coordinate + 1) / 2, extent);
    if (reflects && extent > 0)
      distance = extent - std::fabs(std::fmod(std::fabs(distance), 2 * extent) - extent);
    const double pixel =
        clamps ? scalar::maximum(scalar::minimum(low + distance, last), 0.0) : low + distance;
    return nearest ? scalar::nearest_integer(pixel, halves_away) : pixel;
  }

  // Writes the channels `first`, `first + step` and so on of one point.
  template <class T>
  PIROGUE_SCALAR void sample(const T* x, const T* grid, T* out, int64_t point, int64_t first,
                             int64_t step) const {
    const double row = place(grid[2 * point + 1], height);
    const double column = place(grid[2 * point], width);
    // As in Paddle, a point that is nowhere has no nearest pixel, and no weights to blend by.
    const bool undefined = !nearest && !(std::isfinite(row) && std::isfinite(column));
    const Neighbours around(*this, row, column);
    const int64_t first_plane = point / points * channels;
    T* result = out + first_plane * points + point % points;
    for (int64_t c = first; c < channels; c += step)
      result[c * points] =
          undefined ? static_cast<T>(NAN) : around.read(x + (first_plane + c) * height * width);
  }
};

struct RoiAlign {
  static constexpr double kMostSamples = 4096;  // along one side of a bin

  RoiAlign() = default;
  explicit RoiAlign(const Signature& op);
  // Where each image's boxes begin, if the op has no boxes_num.
  static std::vector<int64_t> offsets_of_boxes(const Signature& op);

  int64_t images, channels, height, width;
  int64_t boxes, bins_down, bins_across;
  float scale;
  int64_t sampling_ratio;
  bool aligned;

  // One side of a box. Rounding settles how many samples there are and which of them miss the image, so it is
  // worked out in the boxes' own type.
  template <class T>
  struct Side {
    T begin;
    T bin;
    int64_t samples;  // -1 if there are too many, or the side is not finite

    PIROGUE_SCALAR double place(int64_t index, int64_t sample) const {
      return begin + scalar::rounded_product<T>(bin, index + (sample + T{0.5}) / samples);
    }
  };

  template <class T>
  PIROGUE_SCALAR Side<T> side(T low, T high, int64_t bins) const {
    const T shift = aligned ? 0.5 : 0;
    const T begin = scalar::rounded_product<T>(low, scale) - shift;
    const T length = scalar::rounded_product<T>(high, scale) - shift - begin;
    const T bin = (aligned ? length : scalar::maximum<T>(length, 1)) / static_cast<T>(bins);
    const double samples = sampling_ratio > 0 ? static_cast<double>(sampling_ratio) : std::ceil(bin);
    const bool usable = std::isfinite(length) && samples <= kMostSamples;
    return {begin, bin, usable ? static_cast<int64_t>(scalar::maximum(samples, 0.0)) : -1};
  }

  // What a bin holds before its samples are added. A box with no area has none, and their mean is NaN, as in
  // Paddle's CPU kernel.
  template <class T>
  PIROGUE_SCALAR static T empty_bin(int64_t samples) {
    return samples == 0 ? static_cast<T>(NAN) : T{0};
  }

  // Calls `visit` with the neighbours of each sample of a bin that meets the image.
  template <class T, class Visit>
  PIROGUE_SCALAR void for_each_sample(const Side<T>& rows, const Side<T>& columns, int64_t bin,
                                      const Visit& visit) const {
    for (int64_t down = 0; down < rows.samples; ++down) {
      const double y = rows.place(bin / bins_across, down);
      if (y < -1 || y > height) continue;
      for (int64_t across = 0; across < columns.samples; ++across) {
        const double x = columns.place(bin % bins_across, across);
        if (x < -1 || x > width) continue;
        visit(Neighbours(*this, scalar::clamp(y, 0.0, height - 1.0), scalar::clamp(x, 0.0, width - 1.0)));
      }
    }
  }
};

}  // namespace pirogue
