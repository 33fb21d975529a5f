#pragma once

// The element types of device code that C++ lacks. A .cu file names no DType, so that it needs none of the
// IR's headers: it instantiates a launcher for each type, and the binder picks one (binding.h).

#include <cstdint>
#include <type_traits>

#ifdef __CUDACC__
#define PIROGUE_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define PIROGUE_HOST_DEVICE inline
#endif

namespace pirogue::cuda {

// Stored in 16 bits, and computed on as f32: see `widen` and `narrow` in device.cuh.
struct F16 {
  uint16_t bits;
};
struct BF16 {
  uint16_t bits;
};

template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, F16> || std::is_same_v<T, BF16>;

// What arithmetic on T is done in.
template <class T>
using Wide = std::conditional_t<kIsHalf<T>, float, T>;

template <class Real>
struct ComplexOf {
  Real re;
  Real im;

  ComplexOf() = default;
  PIROGUE_HOST_DEVICE ComplexOf(Real real, Real imaginary = 0) : re(real), im(imaginary) {}

  friend PIROGUE_HOST_DEVICE bool operator==(ComplexOf x, ComplexOf y) {
    return x.re == y.re && x.im == y.im;
  }
  friend PIROGUE_HOST_DEVICE ComplexOf operator+(ComplexOf x, ComplexOf y) {
    return {x.re + y.re, x.im + y.im};
  }
  friend PIROGUE_HOST_DEVICE ComplexOf operator-(ComplexOf x, ComplexOf y) {
    return {x.re - y.re, x.im - y.im};
  }
  friend PIROGUE_HOST_DEVICE ComplexOf operator*(ComplexOf x, ComplexOf y) {
    return {x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re};
  }
  // Scaled by the divisor's larger part, whose square may overflow.
  friend PIROGUE_HOST_DEVICE ComplexOf operator/(ComplexOf x, ComplexOf y) {
    if (y.im == 0) return {x.re / y.re, x.im / y.re};
    const bool real_larger = (y.re < 0 ? -y.re : y.re) >= (y.im < 0 ? -y.im : y.im);
    const ComplexOf turn = real_larger ? ComplexOf(1, -y.im / y.re) : ComplexOf(y.re / y.im, -1);
    const ComplexOf top = x * turn;
    const Real bottom = (y * turn).re;
    return {top.re / bottom, top.im / bottom};
  }
};
using C64 = ComplexOf<float>;
using C128 = ComplexOf<double>;

// An operand of i32 or i64.
struct Indices {
  const void* data;
  bool wide;

  PIROGUE_HOST_DEVICE int64_t operator[](int64_t at) const {
    return wide ? static_cast<const int64_t*>(data)[at] : static_cast<const int32_t*>(data)[at];
  }
};

PIROGUE_HOST_DEVICE constexpr int64_t divide_up(int64_t count, int64_t step) {
  return (count + step - 1) / step;
}

// The widest access, of up to 16 bytes, that suits all these addresses, strides and sizes in bytes.
template <class... Ts>
int64_t widest_access(Ts... values) {
  const auto bits_of = [](auto value) {
    if constexpr (std::is_pointer_v<decltype(value)>) {
      return reinterpret_cast<int64_t>(value);
    } else {
      return static_cast<int64_t>(value);
    }
  };
  const int64_t bits = (bits_of(values) | ... | 16);
  return bits & -bits;
}

// The least power of two that is at least `wanted`, up to `most`.
inline int power_of_two_for(int64_t wanted, int most) {
  int power = 1;
  while (power < wanted && power < most) power *= 2;
  return power;
}

}  // namespace pirogue::cuda
