#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/common/box_side.h"
#include "kernels/cpu/thread_pool.h"

namespace pirogue::cpu {

// A copy between two strided boxes, planned once. It goes by element size, so it serves every element type.
class BoxCopy {
 public:
  BoxCopy() = default;
  BoxCopy(const Shape& shape, const BoxSide& from, const BoxSide& to, size_t element_bytes);

  void run(const void* from, void* to) const;
  // Shares the work among the pool's threads when there is enough of it.
  void run(const void* from, void* to, ThreadPool& pool) const;
  int64_t bytes() const { return bytes_; }

 private:
  struct Dim {
    int64_t count;
    int64_t from_stride;  // bytes
    int64_t to_stride;
  };

  // What one thread copies: the range from `begin` to `end` of the dim that threads share.
  struct Share;
  void copy_share(const void* from, void* to, int64_t begin, int64_t end) const;
  void copy_dim(const Share& share, size_t dim, const std::byte* from, std::byte* to) const;

  std::vector<Dim> dims_;  // with neighbours merged; none if the box is empty
  size_t shared_dim_ = 0;
  int64_t from_offset_ = 0;
  int64_t to_offset_ = 0;
  int64_t element_bytes_ = 0;
  int64_t bytes_ = 0;
};

// Writes `count` copies of an element.
void fill_elements(void* to, const void* element, size_t element_bytes, int64_t count);

}  // namespace pirogue::cpu
