#include "kernels/cuda/products/epilogue.cuh"

namespace pirogue::cuda {
namespace {

template <class T, int kCount>
__global__ void finish_sums(const Epilogue epilogue, T* out, int64_t count, const Divider columns) {
  await_earlier_kernels();
  const int64_t at = thread_number() * kCount;
  if (at >= count) return;
  const Packet<T, kCount> packet = load_packet<kCount>(out + at);
  Wide<T> sums[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) sums[i] = widen(packet[i]);
  store_finished(epilogue, sums, out, at, columns.divide(at).remainder);
}

}  // namespace

template <class T>
void launch_epilogue(const Epilogue& epilogue, void* sums, int64_t count, int64_t columns,
                     cudaStream_t stream) {
  if (epilogue.is_empty()) return;
  constexpr int kCount = kPacketSize<T>;
  const bool wide = columns % kCount == 0 && are_aligned(16, sums) && has_aligned_operands(epilogue);
  launch_early(wide ? finish_sums<T, kCount> : finish_sums<T, 1>, thread_each(wide ? count / kCount : count),
               stream, epilogue, static_cast<T*>(sums), count, Divider(columns));
}

template void launch_epilogue<F16>(const Epilogue&, void*, int64_t, int64_t, cudaStream_t);
template void launch_epilogue<BF16>(const Epilogue&, void*, int64_t, int64_t, cudaStream_t);
template void launch_epilogue<float>(const Epilogue&, void*, int64_t, int64_t, cudaStream_t);
template void launch_epilogue<double>(const Epilogue&, void*, int64_t, int64_t, cudaStream_t);

}  // namespace pirogue::cuda
