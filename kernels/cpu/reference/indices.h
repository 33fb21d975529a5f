#pragma once

// From the indices in operand 1 to places in operand 0, for the ops that gather and those that scatter.

#include "kernels/cpu/reference/support.h"

namespace pirogue::cpu {

// The part of an indexed dim that a kernel holds.
struct IndexedDim {
  int64_t held = 0;
  int64_t offset = 0;
  int64_t global_size = 0;
  bool wraps = true;  // a negative index counts from the end

  // All of a dim.
  explicit IndexedDim(int64_t size) : held(size), global_size(size) {}
  // The part that the attributes `part_offset` and `global_size` describe.
  IndexedDim(const Signature& op, int64_t size);

  // The place of a global index in the part, or -1 if another part has it. Fails if none does.
  int64_t find(int64_t index) const {
    if (index < (wraps ? -global_size : 0) || index >= global_size) {
      fail("the index {} is out of range for a dim of size {}", index, global_size);
    }
    const int64_t place = (index < 0 ? index + global_size : index) - offset;
    return place >= 0 && place < held ? place : -1;
  }
};

// Indices whose last dim holds coordinates in the first dims of the tensor, which may be a part along dim 0.
class CoordinateLists {
 public:
  explicit CoordinateLists(const Signature& op);
  // The number of the slice that list `list` names, or -1 if another part has it.
  int64_t find(const void* indices, int64_t list) const;

 private:
  IndexReader read_;
  std::vector<IndexedDim> dims_;
};

// Indices that each name the element at their own place, but for the place along `axis`.
class PlacesAlongAxis {
 public:
  explicit PlacesAlongAxis(const Signature& op);
  // The offset of the element that index number `at` names, or -1 if another part has it.
  int64_t find(const void* indices, int64_t at) const;

 private:
  IndexReader read_;
  AxisView view_;
  IndexedDim dim_;
  Shape index_shape_;
  Shape strides_;  // the tensor's, with 0 for the axis
};

}  // namespace pirogue::cpu
