#pragma once

#include <cstddef>
#include <span>

#include "ir/sharding/sharding.h"
#include "kernels/cpu/box_copy.h"

namespace pirogue::cpu {

// Reduces the same box of several buffers into one, strictly in the order given, so that every rank that
// does the same reduction gets the same bits.
class BoxReduce {
 public:
  BoxReduce(const Shape& shape, const BoxSide& from, const BoxSide& to, DType dtype, Reduction reduction);

  // Reduces `buffers[holder]` for each of two or more holders. `to` must be none of them.
  void run(const void* const* buffers, std::span<const int> holders, void* to, ThreadPool& pool) const;

  using Combine = void (*)(const std::byte* a, const std::byte* b, std::byte* result, int64_t count);

 private:
  struct Dim {
    int64_t count;
    int64_t from_stride;
    int64_t to_stride;
  };

  std::vector<Dim> outer_;  // innermost first
  int64_t rows_ = 1;
  int64_t row_length_ = 1;  // elements that are contiguous on both sides
  int64_t from_offset_;
  int64_t to_offset_;
  int64_t element_bytes_;
  DType dtype_;
  Combine combine_;
};

}  // namespace pirogue::cpu
