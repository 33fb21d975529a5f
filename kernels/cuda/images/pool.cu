#include <cfloat>

#include "kernels/common/scalar_math.h"
#include "kernels/cuda/device.cuh"
#include "kernels/cuda/images/pool.h"

namespace pirogue::cuda {
namespace {

// A window of padding alone gives what Paddle starts from: the lowest f32, at -1.
template <class T>
struct Largest {
  T value = -FLT_MAX;
  int64_t pixel = -1;

  // The first of equal values wins, but the last NaN, whatever the order in which they are offered.
  __device__ __forceinline__ void offer(T other, int64_t other_pixel) {
    const bool wins = scalar::is_nan(other) ? !scalar::is_nan(value) || other_pixel > pixel
                                            : other > value || (other == value && other_pixel < pixel);
    if (other_pixel < 0 || (pixel >= 0 && !wins)) return;
    value = other;
    pixel = other_pixel;
  }
};

// Each result has 2^`team_bits` neighbouring lanes, which take its window's pixels in turn.
template <class T>
__global__ void pool_windows(const __grid_constant__ Pooling pooling, const T* x, T* out, int32_t* places,
                             int team_bits) {
  const int team = 1 << team_bits;
  const int member = static_cast<int>(threadIdx.x) & (team - 1);
  const int64_t at = thread_number() >> team_bits;
  const bool exists = at < pooling.output.size();
  const ImagePlace place = pooling.output.place_of(exists ? at : 0);
  const PoolSpan rows = pooling.rows[place.y], columns = pooling.columns[place.x];
  const T* plane = x + pooling.input.plane(place.image, place.channel);

  Wide<T> sum = 0;
  Largest<Wide<T>> largest;
  int64_t column = member;
  for (int64_t row = 0; exists && row < rows.size; ++row, column -= columns.size) {
    const int64_t first = (rows.begin + row) * pooling.input.width + columns.begin;
    Wide<T> row_sum = 0;
    for (; column < columns.size; column += team) {
      const Wide<T> value = widen(plane[(first + column) * pooling.input.pixel_stride]);
      row_sum += value;
      if (pooling.is_max) largest.offer(value, first + column);
    }
    sum += row_sum;
  }

  if (!pooling.is_max) {
    sum = reduce_lanes(sum, Plus{}, team);
    const int64_t divisor = rows.divisor * columns.divisor;
    if (exists && member == 0) out[at] = narrow<T>(divisor == 0 ? 0 : sum / static_cast<Wide<T>>(divisor));
    return;
  }
  for (int mask = team / 2; mask > 0; mask /= 2) {
    const Wide<T> other = exchange_lanes(largest.value, mask);
    largest.offer(other, exchange_lanes(largest.pixel, mask));
  }
  if (!exists || member != 0) return;
  out[at] = narrow<T>(largest.value);
  if (places == nullptr) return;
  const int64_t pixel = largest.pixel, width = pooling.input.width;
  const bool is_whole = pixel < 0 || pooling.row_places == nullptr;
  places[at] = static_cast<int32_t>(
      is_whole ? pixel : pooling.row_places[pixel / width] + pooling.column_places[pixel % width]);
}

// A thread for each packet of channels, where they come last.
template <class T>
__global__ void __launch_bounds__(kBlock)
    pool_channels(const __grid_constant__ Pooling pooling, const T* x, T* out) {
  constexpr int kCount = kPacketSize<T>;
  await_earlier_kernels();
  const int64_t at = thread_number() * kCount;
  if (at >= pooling.output.size()) return;
  const ImagePlace place = pooling.output.place_of(at);
  const PoolSpan rows = pooling.rows[place.y], columns = pooling.columns[place.x];
  const T* plane = x + pooling.input.plane(place.image, place.channel);
  const bool is_empty = rows.size == 0 || columns.size == 0;
  float results[kCount];
#pragma unroll
  for (float& result : results) result = !pooling.is_max ? 0 : is_empty ? -FLT_MAX : -INFINITY;
  for (int64_t row = rows.begin; row < rows.begin + rows.size; ++row) {
    const T* line = plane + (row * pooling.input.width + columns.begin) * pooling.input.channels;
#pragma unroll 3
    for (int column = 0; column < static_cast<int>(columns.size); ++column) {
      float values[kCount];
      load_widened(line + column * pooling.input.channels, values);
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const bool wins = values[i] > results[i] || scalar::is_nan(values[i]);
        results[i] = !pooling.is_max ? results[i] + values[i] : wins ? values[i] : results[i];
      }
    }
  }
  const auto divisor = static_cast<float>(pooling.is_max ? 1 : rows.divisor * columns.divisor);
  Packet<T, kCount> packet;
#pragma unroll
  for (int i = 0; i < kCount; ++i) packet[i] = narrow<T>(divisor == 0 ? 0 : results[i] / divisor);
  store_packet(out + at, packet);
}

}  // namespace

template <class T>
void launch_pooling(const Pooling& pooling, const T* x, T* out, int32_t* places, cudaStream_t stream) {
  constexpr int64_t kPixelsPerLane = 32;
  if constexpr (sizeof(T) <= 4) {
    if (places == nullptr && pooling.largest_window <= kPixelsPerLane && pooling.input.pixel_stride > 1 &&
        widest_access(x, out, pooling.input.channels * sizeof(T)) == 16)
      return launch_early(pool_channels<T>, thread_each(pooling.output.size() / kPacketSize<T>), stream,
                          pooling, x, out);
  }
  int team_bits = 0;
  while (1 << team_bits < kWarp && kPixelsPerLane << team_bits < pooling.largest_window) ++team_bits;
  launch(pool_windows<T>, thread_each(pooling.output.size() << team_bits), stream, pooling, x, out, places,
         team_bits);
}

template void launch_pooling(const Pooling&, const F16*, F16*, int32_t*, cudaStream_t);
template void launch_pooling(const Pooling&, const BF16*, BF16*, int32_t*, cudaStream_t);
template void launch_pooling(const Pooling&, const float*, float*, int32_t*, cudaStream_t);
template void launch_pooling(const Pooling&, const double*, double*, int32_t*, cudaStream_t);

}  // namespace pirogue::cuda
