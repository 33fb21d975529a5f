#pragma once

#include "kernels/common/scalar_math.h"

namespace pirogue::scalar {

// A product that is rounded before anything is added to it. nvcc would otherwise fuse the two.
template <class T>
PIROGUE_SCALAR T rounded_product(T x, T y) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, float>) return __fmul_rn(x, y);
  if constexpr (std::is_same_v<T, double>) return __dmul_rn(x, y);
#endif
  return multiply(x, y);
}

}  // namespace pirogue::scalar
