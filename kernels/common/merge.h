#pragma once

// How the scatter ops join an update to what is there, for CPU and CUDA kernels alike.

#include "kernels/common/scalar_math.h"

namespace pirogue {

struct Signature;

struct Merge {
  enum Kind : uint8_t { kAssign, kAdd, kMultiply, kMean, kMin, kMax };

  Merge() = default;
  explicit Merge(const Signature& op);

  Kind kind = kAdd;
  bool include_self = true;

  // A mean is a sum so far. `is_first` says that `old` has had no update yet.
  template <class T>
  PIROGUE_SCALAR T apply(T old, T update, bool is_first) const {
    if (kind == kAssign || (is_first && !include_self)) return update;
    if constexpr (std::is_arithmetic_v<T>) {
      if (kind == kMin) return scalar::minimum(old, update);
      if (kind == kMax) return scalar::maximum(old, update);
    }
    return kind == kMultiply ? scalar::multiply(old, update) : scalar::add(old, update);
  }

  // After all of an element's updates, of which it had some.
  template <class T>
  PIROGUE_SCALAR T finish(T merged, int64_t updates) const {
    return kind == kMean ? merged / static_cast<T>(updates + (include_self ? 1 : 0)) : merged;
  }
};

}  // namespace pirogue
