#include "kernels/cuda/runtime/status.h"

#include "ir/support/error.h"

namespace pirogue::cuda {

void fail_status(cudaError_t status, const char* call) {
  // Otherwise the runtime would hand the same error to the next caller that asks for the last one.
  static_cast<void>(cudaGetLastError());
  fail_run("{} failed: {} ({})", call, cudaGetErrorString(status), cudaGetErrorName(status));
}

}  // namespace pirogue::cuda
