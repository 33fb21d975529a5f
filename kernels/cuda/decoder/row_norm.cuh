#pragma once

#include <cmath>

#include "kernels/cuda/decoder/row_norm.h"
#include "kernels/cuda/device.cuh"

namespace pirogue::cuda {

// `threads` neighbouring threads normalise a row. All of the block must call it; those with no row give a
// `length` of 0. The passes after the first find the row in the cache.
template <class T, int kWidth>
__device__ __forceinline__ void normalize_row(const RowNorm& norm, const T* x, T* result, int length,
                                              int threads) {
  const auto for_each_packet = [&](auto visit) {
#pragma unroll 2
    for (int at = (static_cast<int>(threadIdx.x) & (threads - 1)) * kWidth; at < length;
         at += threads * kWidth) {
      float values[kWidth];
      load_widened(x + at, values);
      visit(values, at);
    }
  };
  const auto mean_of = [&](auto term) {
    float sum = 0;
    for_each_packet([&](const float(&values)[kWidth], int) {
#pragma unroll
      for (const float value : values) sum += term(value);
    });
    return reduce_threads(sum, Plus(), threads) / static_cast<float>(length);
  };
  // In two steps, as in normalize.cu.
  const float rough = norm.centred ? mean_of([](float value) { return value; }) : 0;
  const float rest = norm.centred ? mean_of([&](float value) { return value - rough; }) : 0;
  const auto centred = [&](float value) { return value - rough - rest; };
  const float inverse =
      1 / std::sqrt(mean_of([&](float value) { return centred(value) * centred(value); }) + norm.epsilon);
  for_each_packet([&](const float(&values)[kWidth], int at) {
    float scales[kWidth] = {}, biases[kWidth] = {};
    if (norm.scale != nullptr) load_widened(norm.scale + at, scales);
    if (norm.bias != nullptr) load_widened(norm.bias + at, biases);
    Packet<T, kWidth> packet;
#pragma unroll
    for (int i = 0; i < kWidth; ++i)
      packet[i] =
          narrow<T>(centred(values[i]) * inverse * (norm.scale != nullptr ? scales[i] : 1) + biases[i]);
    store_packet(result + at, packet);
  });
}

}  // namespace pirogue::cuda
