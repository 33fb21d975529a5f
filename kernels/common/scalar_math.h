#pragma once

// What each elementwise op does to one element, for CPU and CUDA kernels alike.

#include <cmath>
#include <cstdint>
#include <type_traits>

#ifdef __CUDACC__
#define PIROGUE_SCALAR __host__ __device__ inline
#else
#define PIROGUE_SCALAR inline
#endif

namespace pirogue::scalar {

// Integers wrap, as they do in Paddle. C++ promises that only of unsigned ones.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

template <class T>
PIROGUE_SCALAR T add(T x, T y) {
  return static_cast<T>(static_cast<Wrapping<T>>(x) + static_cast<Wrapping<T>>(y));
}

template <class T>
PIROGUE_SCALAR T subtract(T x, T y) {
  return static_cast<T>(static_cast<Wrapping<T>>(x) - static_cast<Wrapping<T>>(y));
}

template <class T>
PIROGUE_SCALAR T multiply(T x, T y) {
  return static_cast<T>(static_cast<Wrapping<T>>(x) * static_cast<Wrapping<T>>(y));
}

// An integer divided by zero gives zero here. The kernel reports it.
template <class T>
PIROGUE_SCALAR T divide(T x, T y) {
  if constexpr (std::is_integral_v<T>) {
    if (y == 0 || y == T(-1)) return multiply(x, y);
  }
  return x / y;
}

// With the divisor's sign, as in Python.
template <class T>
PIROGUE_SCALAR T remainder(T x, T y) {
  T rest;
  if constexpr (std::is_integral_v<T>) {
    rest = y == 0 || y == T(-1) ? 0 : x % y;
  } else {
    rest = std::fmod(x, y);
  }
  return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

template <class T>
PIROGUE_SCALAR T floor_divide(T x, T y) {
  if constexpr (std::is_integral_v<T>) {
    return divide(x, y) - (remainder(x, y) != 0 && (x < 0) != (y < 0) ? 1 : 0);
  } else {
    // The rounded quotient may be whole where the true one falls just short.
    return y == 0 ? x / y : std::rint((x - remainder(x, y)) / y);
  }
}

template <class T>
PIROGUE_SCALAR T power(T x, T y) {
  if constexpr (std::is_integral_v<T>) {
    if (y < 0) return x == 1 || x == T(-1) ? (y % 2 == 0 ? 1 : x) : 0;
    T result = 1;
    for (; y > 0; y /= 2, x = multiply(x, x)) {
      if (y % 2 == 1) result = multiply(result, x);
    }
    return result;
  } else {
    return y == 2 ? x * x : std::pow(x, y);
  }
}

template <class T>
PIROGUE_SCALAR bool is_nan(T x) {
  return !(x == x);  // NOLINT(misc-redundant-expression)
}

// These two give NaN if either operand is.
template <class T>
PIROGUE_SCALAR T maximum(T x, T y) {
  return x > y || is_nan(x) ? x : y;
}

template <class T>
PIROGUE_SCALAR T minimum(T x, T y) {
  return x < y || is_nan(x) ? x : y;
}

// NaN passes through.
template <class T>
PIROGUE_SCALAR T clamp(T x, T low, T high) {
  const T raised = x < low ? low : x;
  return raised > high ? high : raised;
}

template <class T>
PIROGUE_SCALAR T sigmoid(T x) {
  return 1 / (1 + std::exp(-x));
}

template <class T>
PIROGUE_SCALAR T softplus(T x, T beta, T threshold) {
  return x * beta > threshold ? x : std::log1p(std::exp(x * beta)) / beta;
}

template <class T>
PIROGUE_SCALAR T gelu(T x, bool approximate) {
  const T signed_mass = approximate ? std::tanh(T(0.7978845608028654) * (x + T(0.044715) * x * x * x))
                                    : std::erf(x * T(0.7071067811865476));
  return T(0.5) * x * (1 + signed_mass);
}

// Halves go to the even neighbour, or else away from zero.
template <class T>
PIROGUE_SCALAR T nearest_integer(T x, bool halves_away) {
  return halves_away ? std::round(x) : std::rint(x);
}

template <class T>
PIROGUE_SCALAR T round(T x, T decimals, bool halves_away) {
  if (decimals == 0) return nearest_integer(x, halves_away);
  const T unit = std::pow(T(10), std::fabs(decimals));
  return decimals > 0 ? nearest_integer(x * unit, halves_away) / unit
                      : nearest_integer(x / unit, halves_away) * unit;
}

template <class T>
PIROGUE_SCALAR T log_odds(T x) {
  return std::log(x / (1 - x));
}

// The lists below are OP(name, formula). In a unary formula `a` and `b` are the op's attributes, in the order
// in which it declares them.
// clang-format off
#define PIROGUE_FLOAT_UNARY_OPS(OP)                                 \
  OP(acos, std::acos(x))                                            \
  OP(acosh, std::acosh(x))                                          \
  OP(asin, std::asin(x))                                            \
  OP(asinh, std::asinh(x))                                          \
  OP(atan, std::atan(x))                                            \
  OP(atanh, std::atanh(x))                                          \
  OP(ceil, std::ceil(x))                                            \
  OP(celu, x > 0 ? x : a * std::expm1(x / a))                       \
  OP(cos, std::cos(x))                                              \
  OP(cosh, std::cosh(x))                                            \
  OP(elu, x > 0 ? x : a * std::expm1(x))                            \
  OP(erf, std::erf(x))                                              \
  OP(exp, std::exp(x))                                              \
  OP(expm1, std::expm1(x))                                          \
  OP(floor, std::floor(x))                                          \
  OP(gelu, gelu(x, a != 0))                                         \
  OP(hardshrink, x > -a && x < a ? T(0) : x)                        \
  OP(hardsigmoid, clamp(x * a + b, T(0), T(1)))                     \
  OP(hardswish, x * clamp(x + 3, T(0), T(6)) / 6)                   \
  OP(hardtanh, clamp(x, a, b))                                      \
  OP(leaky_relu, x > 0 ? x : x * a)                                 \
  OP(log, std::log(x))                                              \
  OP(log10, std::log10(x))                                          \
  OP(log1p, std::log1p(x))                                          \
  OP(log2, std::log2(x))                                            \
  OP(logit, log_odds(a == 0 ? x : clamp(x, a, 1 - a)))              \
  OP(logsigmoid, minimum(x, T(0)) - std::log1p(std::exp(-std::fabs(x)))) \
  OP(mish, x * std::tanh(softplus(x, T(1), a)))                     \
  OP(reciprocal, 1 / x)                                             \
  OP(relu6, clamp(x, T(0), T(6)))                                   \
  OP(round, round(x, a, b != 0))                                    \
  OP(rsqrt, 1 / std::sqrt(x))                                       \
  OP(selu, a * (x > 0 ? x : b * std::expm1(x)))                     \
  OP(sigmoid, sigmoid(x))                                           \
  OP(silu, x * sigmoid(x))                                          \
  OP(sin, std::sin(x))                                              \
  OP(sinh, std::sinh(x))                                            \
  OP(softplus, softplus(x, a, b))                                   \
  OP(softshrink, x - clamp(x, -a, a))                               \
  OP(softsign, x / (1 + std::fabs(x)))                              \
  OP(sqrt, std::sqrt(x))                                            \
  OP(stanh, b * std::tanh(a * x))                                   \
  OP(swish, x * sigmoid(x))                                         \
  OP(tan, std::tan(x))                                              \
  OP(tanh, std::tanh(x))                                            \
  OP(tanh_shrink, x - std::tanh(x))                                 \
  OP(thresholded_relu, x > a ? x : b)                               \
  OP(trunc, std::trunc(x))

// On floats and integers.
#define PIROGUE_REAL_UNARY_OPS(OP)                                  \
  OP(abs, x <= 0 ? subtract(T(0), x) : x)                           \
  OP(clip, clamp(x, a, b))                                          \
  OP(pow, power(x, a))                                              \
  OP(relu, x < 0 ? T(0) : x)                                        \
  OP(sign, x > 0 ? T(1) : x < 0 ? T(-1) : x)                        \
  OP(square, multiply(x, x))

// From floats and integers to bool.
#define PIROGUE_UNARY_TESTS(OP)                                     \
  OP(isfinite, std::isfinite(static_cast<double>(x)))               \
  OP(isinf, std::isinf(static_cast<double>(x)))                     \
  OP(isnan, is_nan(x))

// On floats, integers and complex numbers.
#define PIROGUE_NUMBER_BINARY_OPS(OP)                               \
  OP(add, add(x, y))                                                \
  OP(divide, divide(x, y))                                          \
  OP(multiply, multiply(x, y))                                      \
  OP(subtract, subtract(x, y))

// On floats and integers.
#define PIROGUE_REAL_BINARY_OPS(OP)                                 \
  OP(elementwise_pow, power(x, y))                                  \
  OP(floor_divide, floor_divide(x, y))                              \
  OP(fmax, is_nan(y) || x > y ? x : y)                              \
  OP(fmin, is_nan(y) || x < y ? x : y)                              \
  OP(maximum, maximum(x, y))                                        \
  OP(minimum, minimum(x, y))                                        \
  OP(remainder, remainder(x, y))

// On floats. The second operand of prelu is its slope.
#define PIROGUE_FLOAT_BINARY_OPS(OP)                                \
  OP(atan2, std::atan2(x, y))                                       \
  OP(prelu, x > 0 ? x : x * y) \
  OP(where_positive, x > 0 ? y : T(0))

// On integers.
#define PIROGUE_BITWISE_OPS(OP)                                     \
  OP(bitwise_and, static_cast<T>(x & y))                            \
  OP(bitwise_or, static_cast<T>(x | y))                             \
  OP(bitwise_xor, static_cast<T>(x ^ y))

// From floats, integers and bool to bool.
#define PIROGUE_ORDER_TESTS(OP)                                     \
  OP(greater_equal, x >= y)                                         \
  OP(greater_than, x > y)                                           \
  OP(less_equal, x <= y)                                            \
  OP(less_than, x < y)

// From any type to bool.
#define PIROGUE_BINARY_TESTS(OP)                                    \
  OP(equal, x == y)                                                 \
  OP(logical_and, x != T(0) && y != T(0))                           \
  OP(logical_or, x != T(0) || y != T(0))                            \
  OP(logical_xor, (x != T(0)) != (y != T(0)))                       \
  OP(not_equal, x != y)

// The forms of `scale`, on floats, integers and complex numbers.
#define PIROGUE_SCALE_OPS(OP)                                       \
  OP(bias_then_scale, multiply(add(x, b), a))                       \
  OP(scale, add(multiply(x, a), b))
// clang-format on

// Each op becomes a type, such as `relu_op`, with a static `apply`.
#define PIROGUE_DEFINE_UNARY(name, formula)                                             \
  struct name##_op {                                                                    \
    template <class T>                                                                  \
    static PIROGUE_SCALAR auto apply(T x, [[maybe_unused]] T a, [[maybe_unused]] T b) { \
      return formula;                                                                   \
    }                                                                                   \
  };
#define PIROGUE_DEFINE_BINARY(name, formula)     \
  struct name##_op {                             \
    template <class T>                           \
    static PIROGUE_SCALAR auto apply(T x, T y) { \
      return formula;                            \
    }                                            \
  };

PIROGUE_FLOAT_UNARY_OPS(PIROGUE_DEFINE_UNARY)
PIROGUE_REAL_UNARY_OPS(PIROGUE_DEFINE_UNARY)
PIROGUE_UNARY_TESTS(PIROGUE_DEFINE_UNARY)
PIROGUE_SCALE_OPS(PIROGUE_DEFINE_UNARY)
PIROGUE_DEFINE_UNARY(bitwise_not, static_cast<T>(~x))
PIROGUE_DEFINE_UNARY(logical_not, x == T(0))
PIROGUE_NUMBER_BINARY_OPS(PIROGUE_DEFINE_BINARY)
PIROGUE_REAL_BINARY_OPS(PIROGUE_DEFINE_BINARY)
PIROGUE_FLOAT_BINARY_OPS(PIROGUE_DEFINE_BINARY)
PIROGUE_BITWISE_OPS(PIROGUE_DEFINE_BINARY)
PIROGUE_ORDER_TESTS(PIROGUE_DEFINE_BINARY)
PIROGUE_BINARY_TESTS(PIROGUE_DEFINE_BINARY)

#undef PIROGUE_DEFINE_UNARY
#undef PIROGUE_DEFINE_BINARY

}  // namespace pirogue::scalar
