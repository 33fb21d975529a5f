#include "kernels/cuda/decoder/row_norm.cuh"

namespace pirogue::cuda {
namespace {

template <class T, int kWidth>
__global__ void __launch_bounds__(kBlock)
    normalize_rows(const RowNorm norm, const T* x, T* result, int64_t rows, int length, int log_threads) {
  await_earlier_kernels();
  const int64_t row = thread_number() >> log_threads;
  const int64_t start = row < rows ? row * length : 0;
  normalize_row<T, kWidth>(norm, x + start, result + start, row < rows ? length : 0, 1 << log_threads);
}

}  // namespace

template <class T>
void launch_row_norm(const RowNorm& norm, const T* x, T* result, int64_t rows, int length,
                     cudaStream_t stream) {
  const int width =
      widest_access(x, result, norm.scale, norm.bias, length * sizeof(T)) == 16 ? kPacketSize<T> : 1;
  const int threads = power_of_two_for(divide_up(length, 2 * width), kBlock);
  launch_early(width > 1 ? normalize_rows<T, kPacketSize<T>> : normalize_rows<T, 1>,
               thread_each(rows * threads), stream, norm, x, result, rows, length, __builtin_ctz(threads));
}

template decltype(launch_row_norm<float>) launch_row_norm<float>;
template decltype(launch_row_norm<F16>) launch_row_norm<F16>;
template decltype(launch_row_norm<BF16>) launch_row_norm<BF16>;

}  // namespace pirogue::cuda
