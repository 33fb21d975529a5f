#include <algorithm>

#include "kernels/cuda/decoder/rotary.h"
#include "kernels/cuda/position.cuh"

namespace pirogue::cuda {
namespace {

// A thread for each packet, and the copies along y.
template <class T, int kWidth>
__global__ void __launch_bounds__(kBlock)
    copy_turned(const __grid_constant__ RotaryCopies all, const Divider packets) {
  await_earlier_kernels();
  const RotaryCopies::Copy& copy = all.copies[blockIdx.y];
  const auto [row, packet] = packets.divide(thread_number());
  if (row >= copy.rows) return;
  const int column = static_cast<int>(packet) * kWidth, half = all.size / 2;
  const T* from = static_cast<const T*>(copy.from) + row * all.size;
  Packet<T, kWidth> result = load_packet<kWidth>(from + column);
  if (copy.turns) {
    const int64_t at = all.angle_rows.divide(copy.sharing.divide(row).quotient).remainder * all.size + column;
    float others[kWidth], cosines[kWidth], sines[kWidth];
    load_widened(from + (column < half ? column + half : column - half), others);
    load_widened(all.cosines + at, cosines);
    load_widened(all.sines + at, sines);
    const float sign = all.negates && column < half ? -1 : 1;
#pragma unroll
    for (int i = 0; i < kWidth; ++i)
      result[i] = narrow<T>(widen(result[i]) * cosines[i] + sign * others[i] * sines[i]);
  }
  int64_t target = row;
  if (copy.is_cached) {
    const int64_t position = read_position(all.position);
    if (position < 0) return;
    const Divider::Result place = copy.sample_rows.divide(row);
    target = place.quotient * copy.cache_rows + position * copy.token_rows + place.remainder;
  }
  store_packet(static_cast<T*>(copy.to) + target * all.size + column, result);
}

}  // namespace

template <class T>
void launch_rotary_copies(const RotaryCopies& all, cudaStream_t stream) {
  const int unit = all.cosines != nullptr ? all.size / 2 : all.size;
  int64_t access = widest_access(all.cosines, all.sines, unit * sizeof(T)), rows = 0;
  for (int i = 0; i < all.count; ++i) {
    access = widest_access(access, all.copies[i].from, all.copies[i].to);
    rows = std::max(rows, all.copies[i].rows);
  }
  const int packets = all.size / (access == 16 ? kPacketSize<T> : 1);
  launch_early(access == 16 ? copy_turned<T, kPacketSize<T>> : copy_turned<T, 1>,
               {divide_up(rows * packets, kBlock), kBlock, 0, all.count}, stream, all, Divider(packets));
}

template decltype(launch_rotary_copies<float>) launch_rotary_copies<float>;
template decltype(launch_rotary_copies<F16>) launch_rotary_copies<F16>;
template decltype(launch_rotary_copies<BF16>) launch_rotary_copies<BF16>;

}  // namespace pirogue::cuda
