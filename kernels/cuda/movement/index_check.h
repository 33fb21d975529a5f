#pragma once

#include <cuda_runtime_api.h>

#include "kernels/cuda/element.h"
#include "kernels/cuda/runtime/fault.h"

namespace pirogue::cuda {

// As IndexCheck in ir/ops/routing.h.
struct CheckedIndices {
  int64_t count;
  int64_t size;
  int64_t rows;
  int64_t lowest;
  int64_t highest;
  bool gives_i64;
};

// One that is out of range becomes 0, and is reported with the rows and the size.
void launch_index_check(const CheckedIndices& check, Indices given, void* out, FaultSink fault,
                        cudaStream_t stream);

}  // namespace pirogue::cuda
