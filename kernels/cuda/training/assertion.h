#pragma once

// An `assert` that the host does not wait for, and the copy that it can stop.

#include <cuda_runtime_api.h>

#include "kernels/cuda/runtime/fault.h"

namespace pirogue::cuda {

// Copies a bool, and reports it if it is false.
void launch_assertion(const void* condition, void* result, FaultSink fault, cudaStream_t stream);

// A byte to a thread: few states, and small ones, are not computed in their places.
void launch_copy_unless_stopped(const void* from, void* to, int64_t bytes, FaultSink fault,
                                cudaStream_t stream);

}  // namespace pirogue::cuda
