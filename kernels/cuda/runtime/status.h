#pragma once

#include <cuda_runtime_api.h>

namespace pirogue::cuda {

// Fails the run with "`call` failed: ..." and the runtime's name and text for `status`.
[[noreturn]] void fail_status(cudaError_t status, const char* call);

inline void check(cudaError_t status, const char* call) {
  if (status != cudaSuccess) fail_status(status, call);
}

}  // namespace pirogue::cuda
