#pragma once

// What ends attention by tiles: joining the parts of split keys, and mending what the mask let through.

#include "kernels/common/scalar_math.h"
#include "kernels/cuda/decoder/attention.cuh"

namespace pirogue::cuda {

inline constexpr int kTileThreads = 128;

// The rows of a tile. Each is one query of one head, and the heads are those that share a key head.
template <class T>
struct TileRows {
  Head<T> head;  // the first, from query 0 on
  const Divider& group;
  int first;
  int count;
  int size;

  // In q and in the result.
  __device__ __forceinline__ int64_t offset(int row) const {
    const Divider::Result place = group.divide(first + row);
    return place.quotient * head.query_stride + place.remainder * size;
  }
  __device__ __forceinline__ int keys_seen_by(int row) const {
    return head.keys_seen_by(
        static_cast<int>(group.divide(first + scalar::minimum(row, count - 1)).quotient));
  }
};

// A row of a split's part has kSize sums, then the softmax's largest score and its total.
template <int kSize>
inline constexpr int kPartStride = kSize + 4;

// Several lanes share four columns of a row, in a fixed order, so that the result does not depend on which
// block does it. Returns whether the thread has stored a NaN.
template <class T, int kSize>
__device__ __forceinline__ bool join_tile_parts(const TileRows<T>& rows, const float* first_part, int parts,
                                                int part_floats) {
  constexpr int kBatch = 8;
  const int items = rows.count * (kSize / 4);
  int lanes = 1;
  while (2 * lanes * items <= kTileThreads) lanes *= 2;
  const int lane = static_cast<int>(threadIdx.x) & (lanes - 1);
  bool has_nan = false;
#pragma unroll 1
  for (int first_item = 0; first_item < items; first_item += kTileThreads / lanes) {
    const int item = first_item + static_cast<int>(threadIdx.x) / lanes;
    const int row = item / (kSize / 4), column = item % (kSize / 4) * 4;
    RunningSoftmax<float, kIsHalf<T>> softmax;
    float sums[4] = {};
    const auto raise = [&](float largest) {
      const float factor = softmax.raise(largest);
#pragma unroll
      for (float& sum : sums) sum *= factor;
    };
#pragma unroll 1
    for (int first = lane; item < items && first < parts; first += kBatch * lanes) {
      // These loads pass by the first-level cache, which other multiprocessors' stores do not reach.
      uint4 own[kBatch] = {};
      float2 statistics[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        statistics[i] = {-INFINITY, 0};
        if (first + i * lanes >= parts) continue;
        const float* part = first_part + (first + i * lanes) * part_floats + row * kPartStride<kSize>;
        own[i] = __ldcg(reinterpret_cast<const uint4*>(part + column));
        statistics[i] = __ldcg(reinterpret_cast<const float2*>(part + kSize));
      }
      float largest = -INFINITY;
#pragma unroll
      for (const float2& one : statistics) largest = std::fmax(largest, one.x);
      raise(largest);
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const float weight = softmax.weight(statistics[i].x);
        softmax.total += statistics[i].y * weight;
#pragma unroll
        for (int j = 0; j < 4; ++j) sums[j] += packet_of<float, 4>(own[i])[j] * weight;
      }
    }
    raise(reduce_lanes(softmax.largest, Larger(), lanes));
    const float total = reduce_lanes(softmax.total, Plus(), lanes);
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const float value = reduce_lanes(sums[j], Plus(), lanes) / total;
      if (item >= items || lane != 0 || column + j >= rows.size) continue;
      rows.head.result[rows.offset(row) + column + j] = narrow<T>(value);
      has_nan |= scalar::is_nan(value);
    }
  }
  return has_nan;
}

// A tile gives a key that a query may not see the weight 0, and 0 times an infinite value is NaN. So each
// result that is NaN is made again, from the keys that it does see.
template <class T>
__device__ __forceinline__ void redo_nans(const TileRows<T>& rows, float scale) {
  const Head<T>& head = rows.head;
#pragma unroll 1
  for (int item = static_cast<int>(threadIdx.x); item < rows.count * rows.size; item += kTileThreads) {
    const int row = item / rows.size, column = item % rows.size;
    const int64_t offset = rows.offset(row);
    if (!scalar::is_nan(widen(head.result[offset + column]))) continue;
    RunningSoftmax<float> softmax;
    float sum = 0;
#pragma unroll 1
    for (int key = 0; key < rows.keys_seen_by(row) && !scalar::is_nan(sum); ++key) {
      float score = 0;
#pragma unroll 1
      for (int i = 0; i < rows.size; ++i)
        score += widen(head.q[offset + i]) * widen(head.k[key * head.key_stride + i]);
      sum *= softmax.raise(score * scale);
      const float weight = softmax.weight(score * scale);
      softmax.total += weight;
      sum += weight * widen(head.v[key * head.key_stride + column]);
    }
    head.result[offset + column] = narrow<T>(sum / softmax.total);
  }
}

}  // namespace pirogue::cuda
