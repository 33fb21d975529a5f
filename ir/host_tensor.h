#pragma once

#include <complex>
#include <cstdint>
#include <memory>
#include <vector>

#include "ir/type.h"

namespace pirogue {

// Uninitialised memory aligned to a cache line, on huge pages when it is large.
std::shared_ptr<void> allocate_bytes(size_t bytes);
Tensor uninitialized_tensor(DType dtype, Shape shape);
// A tensor with elements of its own.
Tensor clone(const Tensor& tensor);

// The two 16-bit float types. They are stored, and computed on as f32.
struct Half {
  uint16_t bits;
  Half() = default;
  explicit Half(float value);
  explicit operator float() const;
};
struct BFloat16 {
  uint16_t bits;
  BFloat16() = default;
  explicit BFloat16(float value);
  explicit operator float() const;
};

// clang-format off
template <> struct DTypeOf<Half> { static constexpr DType value = DType::F16; };
template <> struct DTypeOf<BFloat16> { static constexpr DType value = DType::BF16; };
template <> struct DTypeOf<std::complex<float>> { static constexpr DType value = DType::C64; };
template <> struct DTypeOf<std::complex<double>> { static constexpr DType value = DType::C128; };
// clang-format on

// Converts `count` elements, which need not be aligned. Floats truncate toward zero into integers,
// integers wrap, complex numbers lose their imaginary part, and whatever is not zero is true.
void convert_elements(const void* from, DType from_type, void* to, DType to_type, int64_t count);
// `tensor` itself if it has that type.
Tensor converted(const Tensor& tensor, DType dtype);
std::vector<int64_t> to_ints(const Tensor& tensor);
std::vector<double> to_doubles(const Tensor& tensor);

}  // namespace pirogue
