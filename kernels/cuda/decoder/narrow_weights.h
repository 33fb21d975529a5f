#pragma once

#include <cuda_runtime_api.h>

#include "kernels/cuda/element.h"
#include "kernels/cuda/indices.h"
#include "kernels/cuda/runtime/fault.h"

namespace pirogue {
struct NarrowLayout;
}

namespace pirogue::cuda {

// The device's form of a NarrowLayout (ir/ops/narrow.h), whose panels are single columns.
struct NarrowColumns {
  enum Format : uint8_t { kBF16, kF16, kI8, kBlocks8, kBlocks6, kBlocks4, kNone };

  Format format = kNone;
  int lead = 0;
  int depth = 0;
  int zeros_at = 0;
  int codes_at = 0;
  int64_t column_bytes = 0;
};

NarrowColumns narrow_columns_of(const NarrowLayout& layout);

// Writes `count` rows of `depth`: the first columns, or with `ids` those that they name.
struct ColumnWidening {
  NarrowColumns layout;
  const void* weights;
  int64_t count;
  Indices ids{};
  IndexedDim dim{};
  int64_t padding = -1;  // an id that gives zeros
  FaultSink fault{};
};

// T is F16, BF16 or float.
template <class T>
void launch_column_widening(const ColumnWidening& widening, T* out, cudaStream_t stream);

}  // namespace pirogue::cuda
