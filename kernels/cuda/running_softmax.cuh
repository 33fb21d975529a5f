#pragma once

#include <cmath>

#include "kernels/cuda/device.cuh"

namespace pirogue::cuda {

// It passes over NaN, which reaches the result through the sum.
struct Larger {
  template <class T>
  __device__ __forceinline__ T operator()(T x, T y) const {
    return std::fmax(x, y);
  }
};

// The largest of the scores so far, and the sum of their weights, which are relative to it. kRough is for
// weights that are then rounded to 16 bits: its scores come multiplied by kUnit, for the GPU's own power
// of 2.
template <class T, bool kRough = false>
struct RunningSoftmax {
  static constexpr float kUnit = kRough ? 1.44269504F : 1;

  T largest = -INFINITY;
  T total = 0;

  // Scores of -infinity weigh nothing, even before any other has come.
  __device__ __forceinline__ T weight(T score) const {
    const T exponent = score - (largest == -INFINITY ? 0 : largest);
    if constexpr (kRough) {
      return rough_exp2(exponent);
    } else {
      return std::exp(exponent);
    }
  }

  // Makes room for scores of up to `score`, and returns the factor by which earlier weights shrink.
  __device__ __forceinline__ T raise(T score) {
    const T earlier = largest;
    largest = std::fmax(largest, score);
    const T factor = weight(earlier);
    total *= factor;
    return factor;
  }
};

}  // namespace pirogue::cuda
