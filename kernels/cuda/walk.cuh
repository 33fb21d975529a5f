#pragma once

#include "kernels/cuda/device.cuh"
#include "kernels/cuda/elementwise/elementwise.h"

namespace pirogue::cuda {

// The items of one thread, which are a block apart, and where each operand has them.
template <int kCount, int kOperands>
struct WalkItems {
  static constexpr int kThreads = 128;
  static Grid grid_for(const Walk& walk) { return {divide_up(walk.items, kThreads * kCount), kThreads}; }

  int64_t first;
  int count;  // the others repeat the first, so that loading needs no test
  int64_t offsets[kCount][kOperands] = {};

  __device__ __forceinline__ explicit WalkItems(const Walk& walk)
      : first(int64_t{blockIdx.x} * (kThreads * kCount) + threadIdx.x), count(0) {
    int64_t rest[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      count += item(i) < walk.items ? 1 : 0;
      rest[i] = item(i) < walk.items ? item(i) : first;
    }
#pragma unroll 1
    for (int dim = 0; dim < walk.rank - 1; ++dim) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const Divider::Result place = walk.dims[dim].size.divide(rest[i]);
        advance(i, walk.dims[dim], place.remainder);
        rest[i] = place.quotient;
      }
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) advance(i, walk.dims[walk.rank - 1], rest[i]);
  }

  __device__ __forceinline__ int64_t item(int i) const { return first + i * kThreads; }

  // An operand is loaded by both of these, of which one does nothing. The second must wait for its element
  // before it can repeat it, so it comes once all the wide loads are under way.
  template <class T, int kWidth>
  __device__ __forceinline__ void load_whole(const Walk& walk, int operand,
                                             Bits<sizeof(T) * kWidth> (&to)[kCount]) const {
    if (repeats<kWidth>(walk, operand)) return;
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      to[i] = load_bits<kWidth>(static_cast<const T*>(walk.operands[operand]) + offsets[i][operand]);
  }

  template <class T, int kWidth>
  __device__ __forceinline__ void load_repeated(const Walk& walk, int operand,
                                                Bits<sizeof(T) * kWidth> (&to)[kCount]) const {
    if (!repeats<kWidth>(walk, operand)) return;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const T element = static_cast<const T*>(walk.operands[operand])[offsets[i][operand]];
      Packet<T, kWidth> packet;
#pragma unroll
      for (int j = 0; j < kWidth; ++j) packet[j] = element;
      to[i] = bits_of(packet);
    }
  }

 private:
  template <int kWidth>
  __device__ __forceinline__ static bool repeats(const Walk& walk, int operand) {
    return kWidth > 1 && walk.dims[0].strides[operand] == 0;
  }

  __device__ __forceinline__ void advance(int i, const Walk::Dim& dim, int64_t steps) {
#pragma unroll
    for (int operand = 0; operand < kOperands; ++operand) offsets[i][operand] += steps * dim.strides[operand];
  }
};

}  // namespace pirogue::cuda
