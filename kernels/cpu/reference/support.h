#pragma once

// What the plain kernels have in common.

#include <array>
#include <complex>
#include <type_traits>

#include "ir/host_tensor.h"
#include "ir/support/error.h"
#include "kernels/common/op_reading.h"
#include "kernels/cpu/streaming_store.h"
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

// Gives result 0 the bytes of operand 0, unless they are in one place.
inline void copy_first_operand(const KernelArgs& args, int64_t bytes) {
  copy_bytes(args.results[0], args.operands[0], bytes, args.pool);
}

}  // namespace pirogue::cpu
