#pragma once

// Finding the elements of a dense tensor.

#include "ir/type.h"

namespace pirogue {

// A tensor seen as [outer, length, inner] around some of its dims.
struct AxisView {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;

  // Around the dims from `first` up to `end`.
  AxisView(const Shape& shape, int first, int end);
  // Around one dim, which may count from the end. A tensor of no dims has one element along it.
  AxisView(const Shape& shape, int64_t axis);

  int64_t lines() const { return outer * inner; }
  // Where one of the lines along the axis starts. Its elements are `inner` apart.
  int64_t start_of(int64_t line) const { return line / inner * length * inner + line % inner; }
};

// The offset, under `strides`, of the element that is number `index` in row-major order of `shape`. It wraps,
// as the strides of a random stream may be any numbers.
int64_t strided_offset(int64_t index, const Shape& shape, const Shape& strides);
// The strides with which a tensor of `shape` is read when it is broadcast to `result`.
Shape broadcast_strides(const Shape& shape, const Shape& result);

}  // namespace pirogue
