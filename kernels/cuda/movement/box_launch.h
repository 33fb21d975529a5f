#pragma once

// The launches behind box.h.

#include <cuda_runtime_api.h>

#include "kernels/cuda/divider.h"
#include "kernels/cuda/position.h"

namespace pirogue::cuda {

// A box in two buffers, made of items of one size. Strides are in items.
struct StridedBox {
  static constexpr int kMostDims = 8;

  struct Dim {
    Divider count;
    int64_t from_stride;
    int64_t to_stride;
  };
  struct Offsets {
    int64_t from;
    int64_t to;
  };

  const void* from;
  void* to;
  int64_t count;
  int rank;             // at least 1
  Dim dims[kMostDims];  // innermost first

  // Of that item, in the box made of the dims from `first` on. There must be one.
  PIROGUE_HOST_DEVICE Offsets offsets_of(int64_t item, int first = 0) const {
    Offsets offsets{0, 0};
    for (int i = first; i < rank - 1; ++i) {
      const Divider::Result place = dims[i].count.divide(item);
      offsets.from += place.remainder * dims[i].from_stride;
      offsets.to += place.remainder * dims[i].to_stride;
      item = place.quotient;
    }
    return {offsets.from + item * dims[rank - 1].from_stride, offsets.to + item * dims[rank - 1].to_stride};
  }
};

// Moves a copy's target by `row_bytes` for each step of a position.
struct Shift {
  Position position;
  int64_t row_bytes;
};

inline constexpr int kMostBoxesInALaunch = 12;

void launch_copy(const StridedBox& box, int64_t item_bytes, const Shift& shift, cudaStream_t stream);
void launch_copies(const StridedBox* boxes, int count, int64_t item_bytes, cudaStream_t stream);
// For a box of at least 3 dims whose dim 0 is contiguous in the target, and dim 1 in the source.
void launch_transpose(const StridedBox& box, int64_t item_bytes, cudaStream_t stream);

// The same two for elements that change between f32 and 16 bits on their way.
struct CastLaunchers {
  void (*together)(const StridedBox* boxes, int count, cudaStream_t stream);
  void (*transpose)(const StridedBox& box, cudaStream_t stream);
};
template <class From, class To>
CastLaunchers cast_launchers();

enum class Combining : uint8_t { Sum, Prod, Max, Min };

struct BoxSources {
  // A total of 16-bit floats is rounded after each launch, so a launch takes as many as its parameters hold.
  static constexpr int kMost = 384;

  const void* buffers[kMost];
  int count;
  int64_t offset;  // of the box in each, in bytes
  bool continues;  // the target holds what earlier sources came to
};

// The box's `from` is not used. Its items are elements, or with `packed` 16 bytes of them.
template <class T>
void launch_box_reduce(const StridedBox& box, const BoxSources& sources, Combining combining, bool packed,
                       cudaStream_t stream);

// Repeats the first `item_bytes` of `pattern`.
void launch_fill(void* to, const unsigned char (&pattern)[16], int64_t item_bytes, int64_t count,
                 cudaStream_t stream);

}  // namespace pirogue::cuda
