#include "kernels/cuda/device.cuh"
#include "kernels/cuda/elementwise/generate.h"

namespace pirogue::cuda {
namespace {

template <class T>
__global__ void count_up(const Progression<T> values, T* out, int64_t count) {
  const int64_t at = thread_number();
  if (at < count) out[at] = values[at];
}

__global__ void draw(const RandomValues values, const int64_t* key,
                     const __grid_constant__ StridedOffsets offsets, double* out, int64_t count) {
  const int64_t at = thread_number();
  if (at < count) out[at] = values.under(key)[offsets[at]];
}

}  // namespace

template <class T>
void launch_arange(const Progression<T>& values, T* out, int64_t count, cudaStream_t stream) {
  launch(count_up<T>, thread_each(count), stream, values, out, count);
}

void launch_random(const RandomValues& values, const int64_t* key, const StridedOffsets& offsets, double* out,
                   int64_t count, cudaStream_t stream) {
  launch(draw, thread_each(count), stream, values, key, offsets, out, count);
}

template void launch_arange(const Progression<double>&, double*, int64_t, cudaStream_t);
template void launch_arange(const Progression<int64_t>&, int64_t*, int64_t, cudaStream_t);

}  // namespace pirogue::cuda
