#include "kernels/cuda/device.cuh"
#include "kernels/cuda/training/assertion.h"

namespace pirogue::cuda {
namespace {

__global__ void assert_condition(const uint8_t* condition, uint8_t* result, const FaultSink fault) {
  if (thread_number() > 0) return;
  *result = *condition;
  if (*result == 0) report(fault, 0);
}

__global__ void copy_unless_stopped(const uint8_t* from, uint8_t* to, const int64_t bytes,
                                    const FaultSink fault) {
  const int64_t at = thread_number();
  if (at < bytes && !must_stop(fault)) to[at] = from[at];
}

}  // namespace

void launch_assertion(const void* condition, void* result, FaultSink fault, cudaStream_t stream) {
  launch(assert_condition, thread_each(1), stream, static_cast<const uint8_t*>(condition),
         static_cast<uint8_t*>(result), fault);
}

void launch_copy_unless_stopped(const void* from, void* to, int64_t bytes, FaultSink fault,
                                cudaStream_t stream) {
  if (bytes > 0)
    launch(copy_unless_stopped, thread_each(bytes), stream, static_cast<const uint8_t*>(from),
           static_cast<uint8_t*>(to), bytes, fault);
}

}  // namespace pirogue::cuda
