#include "kernels/common/scalar_math.h"
#include "kernels/cuda/device.cuh"
#include "kernels/cuda/movement/box_launch.h"

namespace pirogue::cuda {
namespace {

template <class T>
__device__ __forceinline__ T combine(Combining combining, T x, T y) {
  if constexpr (std::is_arithmetic_v<T>) {
    if (combining == Combining::Max) return x < y || scalar::is_nan(y) ? y : x;
    if (combining == Combining::Min) return y < x || scalar::is_nan(y) ? y : x;
  }
  return combining == Combining::Sum ? scalar::add(x, y) : scalar::multiply(x, y);
}

template <class T, int kWidth>
__global__ void __launch_bounds__(kBlock)
    reduce_boxes(const __grid_constant__ StridedBox box, const __grid_constant__ BoxSources sources,
                 Combining combining) {
  const int64_t item = thread_number();
  if (item >= box.count) return;
  const StridedBox::Offsets offsets = box.offsets_of(item);
  const auto load = [&](int source) {
    const auto* start = static_cast<const unsigned char*>(sources.buffers[source]) + sources.offset;
    return load_packet<kWidth>(reinterpret_cast<const T*>(start) + offsets.from * kWidth);
  };
  T* to = static_cast<T*>(box.to) + offsets.to * kWidth;
  Packet<T, kWidth> packet = sources.continues ? load_packet<kWidth>(to) : load(0);
  Wide<T> totals[kWidth];  // 16-bit floats are rounded once, after the last source
#pragma unroll
  for (int i = 0; i < kWidth; ++i) totals[i] = widen(packet[i]);
#pragma unroll 1
  for (int source = sources.continues ? 0 : 1; source < sources.count; ++source) {
    const Packet<T, kWidth> term = load(source);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) totals[i] = combine(combining, totals[i], widen(term[i]));
  }
#pragma unroll
  for (int i = 0; i < kWidth; ++i) packet[i] = narrow<T>(totals[i]);
  store_packet(to, packet);
}

}  // namespace

template <class T>
void launch_box_reduce(const StridedBox& box, const BoxSources& sources, Combining combining, bool packed,
                       cudaStream_t stream) {
  launch(packed ? reduce_boxes<T, kPacketSize<T>> : reduce_boxes<T, 1>, thread_each(box.count), stream, box,
         sources, combining);
}

#define PIROGUE_INSTANTIATE(T) template decltype(launch_box_reduce<T>) launch_box_reduce<T>;
PIROGUE_FOR_FLOATS(PIROGUE_INSTANTIATE)
PIROGUE_INSTANTIATE(int64_t)
PIROGUE_INSTANTIATE(int32_t)
PIROGUE_INSTANTIATE(int16_t)
PIROGUE_INSTANTIATE(int8_t)
PIROGUE_INSTANTIATE(uint8_t)
PIROGUE_INSTANTIATE(C64)
PIROGUE_INSTANTIATE(C128)
#undef PIROGUE_INSTANTIATE

}  // namespace pirogue::cuda
