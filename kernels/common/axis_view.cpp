#include "kernels/common/axis_view.h"

#include <algorithm>

namespace pirogue {
namespace {

int dim_of(const Shape& shape, int64_t axis) {
  return static_cast<int>(axis < 0 ? axis + std::max<int64_t>(shape.size(), 1) : axis);
}

}  // namespace

AxisView::AxisView(const Shape& shape, int first, int end) {
  for (int dim = 0; dim < static_cast<int>(shape.size()); ++dim) {
    (dim < first ? outer : dim < end ? length : inner) *= shape[dim];
  }
}

AxisView::AxisView(const Shape& shape, int64_t axis)
    : AxisView(shape, dim_of(shape, axis), dim_of(shape, axis) + 1) {}

int64_t strided_offset(int64_t index, const Shape& shape, const Shape& strides) {
  uint64_t offset = 0;
  for (size_t dim = shape.size(); dim-- > 0; index /= shape[dim])
    offset += static_cast<uint64_t>(index % shape[dim]) * static_cast<uint64_t>(strides[dim]);
  return static_cast<int64_t>(offset);
}

Shape broadcast_strides(const Shape& shape, const Shape& result) {
  Shape strides = strides_of(shape);
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (shape[dim] == 1) strides[dim] = 0;
  }
  strides.insert(strides.begin(), result.size() - shape.size(), 0);
  return strides;
}

}  // namespace pirogue
