#pragma once

// What the plain kernels have in common.

#include <array>
#include <complex>
#include <type_traits>

#include "ir/error.h"
#include "ir/host_tensor.h"
#include "kernels/kernel.h"

namespace pirogue::cpu {

using Complex = std::complex<double>;

// The fewest elements that are worth a thread of their own.
inline constexpr int64_t kElementsPerThread = 1 << 15;
// The same in items of `elements` each.
inline int64_t grain_of(int64_t elements) { return kElementsPerThread / std::max<int64_t>(elements, 1) + 1; }

// What sums of T are kept in.
template <class T>
using Accumulator = std::conditional_t<std::is_same_v<T, float>, double, T>;

// Calls `make(T{})` with the one of Ts that `dtype` is, or declines.
template <class... Ts, class Make>
std::optional<Kernel> for_element_type(DType dtype, const Make& make) {
  std::optional<Kernel> kernel;
  ((dtype == DTypeOf<Ts>::value ? void(kernel = make(Ts{})) : void()), ...);
  return kernel;
}

// Whether the first `count` operands, where present, have result 0's element type.
bool has_one_dtype(const Signature& op, int count);

// A tensor seen as [outer, length, inner] around some of its dims.
struct AxisView {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;

  // Around the dims from `first` up to `end`.
  AxisView(const Shape& shape, int first, int end);
  // Around one dim, which may count from the end. A tensor of no dims has one element along it.
  AxisView(const Shape& shape, int64_t axis);

  int64_t lines() const { return outer * inner; }
  // Where one of the lines along the axis starts. Its elements are `inner` apart.
  int64_t start_of(int64_t line) const { return line / inner * length * inner + line % inner; }
};

// Reads an operand of i32 or i64.
class IndexReader {
 public:
  explicit IndexReader(const Type& type) : wide_(type.dtype == DType::I64) {}
  int64_t operator()(const void* data, int64_t at) const {
    return wide_ ? static_cast<const int64_t*>(data)[at] : static_cast<const int32_t*>(data)[at];
  }

 private:
  bool wide_;
};

// The offset, under `strides`, of the element that is number `index` in row-major order of `shape`.
int64_t strided_offset(int64_t index, const Shape& shape, const Shape& strides);
// The strides with which a tensor of `shape` is read when it is broadcast to `result`.
Shape broadcast_strides(const Shape& shape, const Shape& result);
// Gives result 0 the bytes of operand 0, unless they are in one place.
void copy_first_operand(const KernelArgs& args, int64_t bytes);

}  // namespace pirogue::cpu
