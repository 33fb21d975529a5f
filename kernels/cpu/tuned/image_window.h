#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/cpu/tuned/vector_kernels.h"

namespace pirogue::cpu::tuned {

// How a window slides along the height or the width of an image. The padding after the image follows from
// the output's size.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t padding = 0;  // before the image

  int64_t position(int64_t out, int64_t tap) const { return out * stride + tap * dilation - padding; }
  // The length of the padded input that `outputs` neighbouring windows cover.
  int64_t reach(int64_t outputs) const { return (outputs - 1) * stride + (taps - 1) * dilation + 1; }
  bool leaves_image() const { return padding > 0 || reach(output) - padding > input; }

  // The taps of an output's window that fall on the image.
  Range taps_inside(int64_t out) const {
    const int64_t first = position(out, 0);
    const int64_t begin = first >= 0 ? 0 : std::min(taps, divide_up(-first, dilation));
    const int64_t end = first + (taps - 1) * dilation < input ? taps : divide_up(input - first, dilation);
    return {begin, std::max(begin, end)};
  }
};

}  // namespace pirogue::cpu::tuned
