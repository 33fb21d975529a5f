#pragma once

// Copies, reductions, fills and conversions of device memory, for kernels and for exchanges between ranks.
// Each only puts work on a stream, and does nothing for an empty box.

#include <cuda_runtime_api.h>

#include <span>
#include <vector>

#include "ir/sharding/sharding.h"
#include "kernels/common/box_side.h"
#include "kernels/cuda/elementwise/convert.h"
#include "kernels/cuda/movement/box_launch.h"

namespace pirogue::cuda {

// A box in two buffers, with its dims merged wherever both allow it.
struct BoxPair {
  struct Dim {
    int64_t count;
    int64_t from_stride;
    int64_t to_stride;
  };

  BoxPair() = default;
  BoxPair(const Shape& shape, const BoxSide& from, const BoxSide& to, size_t bytes_each);

  std::vector<Dim> dims;  // innermost first; at least one
  int64_t from_offset = 0;
  int64_t to_offset = 0;
  int64_t count = 0;
  int64_t element_bytes = 0;
};

// A copy between two strided boxes that do not overlap. It goes by element size.
class BoxCopy {
 public:
  BoxCopy() = default;
  BoxCopy(const Shape& shape, const BoxSide& from, const BoxSide& to, size_t element_bytes)
      : box_(shape, from, to, element_bytes) {}

  void enqueue(const void* from, void* to, cudaStream_t stream) const;
  // The same, with the target moved by a position that lies on the device.
  void enqueue(const void* from, void* to, const Shift& shift, cudaStream_t stream) const;
  int64_t bytes() const { return box_.count * box_.element_bytes; }
  const BoxPair& box() const { return box_; }

 private:
  BoxPair box_;
};

struct CopyJob {
  const BoxCopy* copy;
  const void* from;
  void* to;
};

// Does copies that are independent of each other, several to a launch.
void enqueue_copies(std::span<const CopyJob> jobs, cudaStream_t stream);

// The same between f32 and 16 bits. The boxes have the element size of `from`.
void enqueue_casts(std::span<const CopyJob> jobs, DType from, DType to, cudaStream_t stream);

// Reduces the same box of several buffers into one, strictly in the order given and rounding after each, so
// that it gives the bits of cpu::BoxReduce.
class BoxReduce {
 public:
  BoxReduce(const Shape& shape, const BoxSide& from, const BoxSide& to, DType dtype, Reduction reduction);

  // Takes one or more sources. `to` must be none of them.
  void enqueue(std::span<const void* const> sources, void* to, cudaStream_t stream) const;

 private:
  BoxPair box_;
  DType dtype_;
  Combining combining_;
};

// Writes `count` copies of an element, which is in host memory and is read during the call.
void fill_elements(void* to, const void* element, size_t element_bytes, int64_t count, cudaStream_t stream);
// Does nothing if `from` is `to`.
void copy_bytes(const void* from, void* to, int64_t bytes, cudaStream_t stream);

}  // namespace pirogue::cuda
