// Attention for one query at a time, which is bound by reading the keys and values once.

#include "kernels/cuda/decoder/attention.cuh"

namespace pirogue::cuda {
namespace {

// The keys whose loads a thread has in flight.
constexpr int kKeys = 4;
// Joining the parts of a row costs as much as this many steps do.
constexpr int kFewestSteps = 2;

// Leaves the block's part, and says whether all the row's other parts are there too.
template <class Real>
__device__ __forceinline__ bool leave_part(Real* part, const RunningSoftmax<Real>& softmax, Real sum,
                                           int size, uint32_t* counter, int parts) {
  if (threadIdx.x < size) part[threadIdx.x] = sum;
  if (threadIdx.x == 0) {
    part[size] = softmax.largest;
    part[size + 1] = softmax.total;
  }
  return is_last_to_finish(counter, parts);
}

// In a fixed order, so that the result does not depend on which block does it. The loads pass by the
// first-level cache, which other multiprocessors' stores do not reach.
template <class Real>
__device__ __forceinline__ Real join_parts(const Real* first, int parts, int size, int column) {
  RunningSoftmax<Real> softmax;
  Real sum = 0;
#pragma unroll 8
  for (int i = 0; i < parts; ++i) {
    const Real* part = first + i * (size + 2);
    const Real largest = __ldcg(part + size);
    const Real total = __ldcg(part + size + 1);
    const Real own = __ldcg(part + column);
    sum *= softmax.raise(largest);
    const Real weight = softmax.weight(largest);
    softmax.total += total * weight;
    sum += own * weight;
  }
  return sum / softmax.total;
}

// 2^`log_lanes` neighbouring lanes take a key, each with a packet of its columns. If that is not all columns,
// the blocks along y take the values' other columns, and each computes the scores again.
template <class T, int kWidth>
__global__ void __launch_bounds__(kBlock)
    attend_by_rows(const __grid_constant__ Attention op, const KeySplits splits, int log_lanes) {
  using Real = Wide<T>;
  using Word = Bits<sizeof(T) * kWidth>;
  __shared__ Real of_warps[kBlock / kWarp][kWarp * kWidth];

  await_earlier_kernels();
  const unsigned row = blockIdx.x / splits.splits;
  const int split = static_cast<int>(blockIdx.x - row * splits.splits);
  const Head<T> head(op, row / op.queries, static_cast<int>(row % op.queries));
  const int lanes = 1 << log_lanes;
  const int lane = static_cast<int>(threadIdx.x) & (lanes - 1);
  const int groups = kBlock >> log_lanes;
  const int step = groups * kKeys;
  const int tile = lanes * kWidth;
  const int column = static_cast<int>(blockIdx.y) * tile + lane * kWidth;

  // The keys are divided here, as only the device knows how many the cache holds.
  const int seen = head.keys_seen_by(0);
  const int steps = (seen + splits.splits * step - 1) / (splits.splits * step);
  const int share = (steps < kFewestSteps ? kFewestSteps : steps) * step;
  const int parts = (seen + share - 1) / share;
  if (split >= parts) return;
  const int end = split == parts - 1 ? seen : (split + 1) * share;

  RunningSoftmax<Real> softmax;
  Real sums[kWidth] = {};
#pragma unroll 1
  for (int first = split * share; first < end; first += step) {
    const int own = first + static_cast<int>(threadIdx.x >> log_lanes);
    int64_t offsets[kKeys];
    Word values[kKeys] = {};
#pragma unroll
    for (int i = 0; i < kKeys; ++i) {
      // Beyond the end the last key is read again, and weighs nothing.
      offsets[i] = (own + i * groups < end ? own + i * groups : end - 1) * head.key_stride;
      if (column < op.size) values[i] = load_bits<kWidth>(head.v + offsets[i] + column);
    }
    Real scores[kKeys] = {};
#pragma unroll 1
    for (int at = lane * kWidth; at < op.size; at += tile) {
      const Packet<T, kWidth> query = load_packet<kWidth>(head.q + at);
#pragma unroll
      for (int i = 0; i < kKeys; ++i) {
        const Packet<T, kWidth> key = load_packet<kWidth>(head.k + offsets[i] + at);
#pragma unroll
        for (int j = 0; j < kWidth; ++j) scores[i] += widen(query[j]) * widen(key[j]);
      }
    }
#pragma unroll 1
    for (int mask = lanes / 2; mask > 0; mask /= 2) {
#pragma unroll
      for (int i = 0; i < kKeys; ++i) scores[i] += exchange_lanes(scores[i], mask);
    }
    Real largest = -INFINITY;
#pragma unroll
    for (int i = 0; i < kKeys; ++i) {
      scores[i] = own + i * groups < end ? scores[i] * static_cast<Real>(op.scale) : -INFINITY;
      largest = std::fmax(largest, scores[i]);
    }
    const Real factor = softmax.raise(largest);
#pragma unroll
    for (int j = 0; j < kWidth; ++j) sums[j] *= factor;
#pragma unroll
    for (int i = 0; i < kKeys; ++i) {
      const Real weight = softmax.weight(scores[i]);
      softmax.total += weight;
#pragma unroll
      for (int j = 0; j < kWidth; ++j) sums[j] += weight * widen(packet_of<T, kWidth>(values[i])[j]);
    }
  }

  // From the groups to the block, after which each thread has one column.
  const Real factor = softmax.raise(reduce_threads(softmax.largest, Larger(), kBlock));
#pragma unroll
  for (int j = 0; j < kWidth; ++j) sums[j] *= factor;
#pragma unroll 1
  for (int mask = lanes; mask < kWarp; mask *= 2) {
#pragma unroll
    for (int j = 0; j < kWidth; ++j) sums[j] += exchange_lanes(sums[j], mask);
  }
#pragma unroll
  for (int j = 0; j < kWidth; ++j) {
    if (threadIdx.x % kWarp < lanes) of_warps[threadIdx.x / kWarp][lane * kWidth + j] = sums[j];
  }
  // Its barriers also publish `of_warps`.
  softmax.total = reduce_threads(lane == 0 ? softmax.total : 0, Plus(), kBlock);
  const int own_column = static_cast<int>(blockIdx.y * tile + threadIdx.x);
  const bool has_column = threadIdx.x < tile && own_column < op.size;
  Real sum = 0;
#pragma unroll
  for (int warp = 0; warp < kBlock / kWarp; ++warp) sum += has_column ? of_warps[warp][threadIdx.x] : 0;

  if (parts == 1) {
    if (has_column) head.result[own_column] = narrow<T>(sum / softmax.total);
    return;
  }
  Real* row_parts = static_cast<Real*>(splits.parts) + int64_t{row} * splits.splits * (op.size + 2);
  if (leave_part(row_parts + split * (op.size + 2), softmax, sum, op.size, splits.counters + row, parts) &&
      has_column)
    head.result[own_column] = narrow<T>(join_parts(row_parts, parts, op.size, own_column));
}

}  // namespace

template <class T>
void launch_attention_by_rows(const Attention& op, KeySplits splits, cudaStream_t stream) {
  constexpr int kWidth = sizeof(T) <= 4 ? kPacketSize<T> : 1;
  const int width = has_packed_rows<T>(op) ? kWidth : 1;
  const int lanes = power_of_two_for(op.size / width, kWarp);
  const auto tiles = static_cast<int>(divide_up(op.size, lanes * width));
  if (tiles > 1) splits.splits = 1;
  const int64_t rows = int64_t{op.batch} * op.heads * op.queries;
  launch_early(width > 1 ? attend_by_rows<T, kWidth> : attend_by_rows<T, 1>,
               {rows * splits.splits, kBlock, 0, tiles}, stream, op, splits, __builtin_ctz(lanes));
}

#define PIROGUE_INSTANTIATE(T) template decltype(launch_attention_by_rows<T>) launch_attention_by_rows<T>;
PIROGUE_FOR_FLOATS(PIROGUE_INSTANTIATE)
#undef PIROGUE_INSTANTIATE

}  // namespace pirogue::cuda
