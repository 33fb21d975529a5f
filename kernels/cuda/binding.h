#pragma once

// What binders have in common.

#include "ir/host_tensor.h"
#include "ir/support/error.h"
#include "kernels/common/op_reading.h"
#include "kernels/cuda/element.h"
#include "kernels/cuda/kernel.h"
#include "kernels/cuda/movement/box.h"

namespace pirogue {

// clang-format off
template <> struct DTypeOf<cuda::F16> { static constexpr DType value = DType::F16; };
template <> struct DTypeOf<cuda::BF16> { static constexpr DType value = DType::BF16; };
template <> struct DTypeOf<cuda::C64> { static constexpr DType value = DType::C64; };
template <> struct DTypeOf<cuda::C128> { static constexpr DType value = DType::C128; };
// clang-format on

namespace cuda {

// Calls `make(T{})` with the one of Ts that `dtype` is, or declines.
template <class... Ts, class Make>
std::optional<Kernel> for_element_type(DType dtype, const Make& make) {
  std::optional<Kernel> kernel;
  ((dtype == DTypeOf<Ts>::value ? void(kernel = make(Ts{})) : void()), ...);
  return kernel;
}

// Whether the operand is there, and is of i64: the `wide` of its Indices.
inline bool has_wide_indices(const Signature& op, int operand) {
  return op.has(operand) && op.operand(operand).dtype == DType::I64;
}

}  // namespace cuda
}  // namespace pirogue
