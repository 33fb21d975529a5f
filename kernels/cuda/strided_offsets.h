#pragma once

#include "kernels/cuda/indices.h"

namespace pirogue::cuda {

// The offset, under some strides, of each element of a shape in row-major order.
class StridedOffsets {
 public:
  StridedOffsets() = default;
  template <class Shape>
  StridedOffsets(const Shape& shape, const Shape& strides) {
    for (int dim = static_cast<int>(shape.size()); dim-- > 0;) {
      if (shape[dim] == 1) continue;
      sizes_[rank_] = Divider(shape[dim]);
      strides_[rank_++] = strides[dim];
    }
  }

  PIROGUE_HOST_DEVICE int64_t operator[](int64_t index) const {
    int64_t offset = 0;
    for (int i = 0; i < rank_; ++i) {
      const Divider::Result split = sizes_[i].divide(index);
      offset += split.remainder * strides_[i];
      index = split.quotient;
    }
    return offset;
  }

 private:
  int rank_ = 0;
  Divider sizes_[kMostIndexedDims];  // innermost first
  int64_t strides_[kMostIndexedDims] = {};
};

}  // namespace pirogue::cuda
