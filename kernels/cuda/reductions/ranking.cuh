#pragma once

#include "kernels/common/scalar_math.h"
#include "kernels/cuda/device.cuh"
#include "kernels/cuda/reductions/search.h"

namespace pirogue::cuda {

// Comes after every element.
__device__ __forceinline__ Ranked last_ranked() { return {UINT64_MAX, INT64_MAX}; }

__device__ __forceinline__ bool comes_before(const Ranked& a, const Ranked& b) {
  return a.key < b.key || (a.key == b.key && a.index < b.index);
}

// The two zeros get one key, and every NaN the one above infinity's.
template <class T>
__device__ __forceinline__ uint64_t key_of(T value, bool descending) {
  using Word = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  constexpr Word kSign = Word{1} << (8 * sizeof(T) - 1);
  Word bits;
  memcpy(&bits, &value, sizeof(T));
  if constexpr (std::is_integral_v<T>) {
    bits ^= kSign;
  } else {
    bits = scalar::is_nan(value) ? ~Word{0} : value < 0 ? ~bits : bits | kSign;
  }
  return descending ? ~uint64_t{bits} : bits;
}

}  // namespace pirogue::cuda
