#pragma once

#include "ir/host_tensor.h"

namespace pirogue {

// `bytes`, rounded up so that what follows them starts a cache line.
constexpr int64_t whole_cache_lines(int64_t bytes) { return (bytes + 63) / 64 * 64; }

// Whether its address is a multiple of its element size, as that of one in a mapped file need not be.
inline bool is_aligned(const Tensor& tensor) {
  return reinterpret_cast<uintptr_t>(tensor.data()) % byte_size(tensor.dtype()) == 0 &&
         std::all_of(tensor.items().begin(), tensor.items().end(), is_aligned);
}

// `tensor`, or a copy of it that is aligned.
inline Tensor aligned(const Tensor& tensor) { return is_aligned(tensor) ? tensor : clone(tensor); }

}  // namespace pirogue
