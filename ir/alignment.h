#pragma once

#include "ir/host_tensor.h"

namespace pirogue {

// Whether its address is a multiple of its element size, as that of one in a mapped file need not be.
inline bool is_aligned(const Tensor& tensor) {
  return reinterpret_cast<uintptr_t>(tensor.data()) % byte_size(tensor.dtype()) == 0;
}

// `tensor`, or a copy of it that is aligned.
inline Tensor aligned(const Tensor& tensor) { return is_aligned(tensor) ? tensor : clone(tensor); }

}  // namespace pirogue
