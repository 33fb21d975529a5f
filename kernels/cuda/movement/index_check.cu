#include "kernels/cuda/device.cuh"
#include "kernels/cuda/movement/index_check.h"

namespace pirogue::cuda {
namespace {

__global__ void check_indices(const CheckedIndices check, const Indices given, void* out,
                              const FaultSink fault) {
  const int64_t at = thread_number();
  if (at >= check.count) return;
  int64_t index = given[at];
  if (index < check.lowest || index > check.highest) {
    report(fault, 0, check.rows, index, check.size);
    index = 0;
  }
  if (index < 0) index += check.size;
  if (check.gives_i64) {
    static_cast<int64_t*>(out)[at] = index;
  } else {
    static_cast<int32_t*>(out)[at] = static_cast<int32_t>(index);
  }
}

}  // namespace

void launch_index_check(const CheckedIndices& check, Indices given, void* out, FaultSink fault,
                        cudaStream_t stream) {
  launch(check_indices, thread_each(check.count), stream, check, given, out, fault);
}

}  // namespace pirogue::cuda
