#pragma once

// Stands in for kernels/cuda/intrinsics.cuh, and does what the PTX manual says of each instruction there.

#include <cmath>
#include <cstdint>

#include "kernels/cuda/element.h"
#include "tests/cuda/emulation/emulation.h"

namespace pirogue::cuda {

inline void* dynamic_shared_memory() { return emulation::shared_memory(); }

float float_from_f16(uint16_t bits);
uint16_t f16_from_float(float value);
uint16_t bf16_from_float(float value);

template <class T>
uint32_t pack_halves(float low, float high) {
  const auto convert = std::is_same_v<T, F16> ? f16_from_float : bf16_from_float;
  return convert(low) | static_cast<uint32_t>(convert(high)) << 16;
}

inline void prefetch(const void* address) { static_cast<void>(*static_cast<const volatile char*>(address)); }

inline void prefetch_to_l2(const void* address, uint32_t bytes) {
  if ((reinterpret_cast<uintptr_t>(address) | bytes) % 16 != 0)
    emulation::stop("a prefetch is not of aligned packets");
  prefetch(address);
  prefetch(static_cast<const char*>(address) + bytes - 1);
}

inline void await_earlier_kernels() { ++emulation::place.waits; }

inline float rough_exp2(float x) { return x < -126 ? 0 : std::exp2(x); }

inline void start_copy(void* to, const void* from, bool present) {
  emulation::start_copy(to, present ? from : nullptr);
}
inline void finish_copies() { emulation::finish_copies(); }

void load_matrices(uint32_t (&parts)[4], const void* row);
void load_matrices_transposed(uint32_t (&parts)[4], const void* row);

void multiply_tiles(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1, bool is_f16);
template <class T>
void multiply_tiles(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  multiply_tiles(sums, a, b0, b1, std::is_same_v<T, F16>);
}

}  // namespace pirogue::cuda
