#pragma once

// From the indices in operand 1 to places in operand 0, for the ops that gather and those that scatter. These
// are the device forms of what kernels/cpu/reference/indices.h has; indices.cuh does the finding.

#include "kernels/cuda/divider.h"

namespace pirogue {
struct Signature;
}

namespace pirogue::cuda {

inline constexpr int kMostIndexedDims = 12;

// The part of an indexed dim that a kernel holds.
struct IndexedDim {
  // Cause 0 of a kernel that finds places.
  static constexpr const char* kFault = "the index {0} is out of range for a dim of size {1}";

  int64_t held;
  int64_t offset;
  int64_t global_size;
  bool wraps;  // a negative index counts from the end
};

// Indices whose last dim holds coordinates in the first dims of the tensor, which may be a part along dim 0.
struct CoordinateLists {
  int length;
  IndexedDim dims[kMostIndexedDims];
};

// Indices that each name the element at their own place, but for the place along `axis`.
struct PlacesAlongAxis {
  IndexedDim dim;
  int64_t axis_stride;
  int rank;
  Divider sizes[kMostIndexedDims];    // of the indices, innermost first
  int64_t strides[kMostIndexedDims];  // the tensor's, with 0 for the axis
};

// The part of a dim that the attributes `part_offset` and `global_size` describe.
IndexedDim indexed_dim_of(const Signature& op, int64_t size);
CoordinateLists coordinate_lists_of(const Signature& op);
PlacesAlongAxis places_along_axis_of(const Signature& op);

}  // namespace pirogue::cuda
