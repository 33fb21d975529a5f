#pragma once

#include "kernels/cuda/divider.h"

namespace pirogue::cuda {

// The lines of a tensor along one axis: an AxisView, for device code.
struct AxisLines {
  AxisLines() = default;
  template <class View>
  explicit AxisLines(const View& view) : count(view.lines()), length(view.length), inner(view.inner) {}

  int64_t count = 0;
  int64_t length = 0;
  Divider inner;

  // From one element of a line to the next.
  PIROGUE_HOST_DEVICE int64_t step() const { return inner.divisor(); }
  PIROGUE_HOST_DEVICE int64_t start_of(int64_t line) const {
    const Divider::Result place = inner.divide(line);
    return place.quotient * length * step() + place.remainder;
  }

  // Whether a thread should have a line to itself: they are short, or lie side by side and fill the GPU.
  bool suit_single_threads() const { return length <= 16 || (step() >= 16 && count >= 8192); }
};

}  // namespace pirogue::cuda
