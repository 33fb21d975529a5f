#pragma once

// Everything that is written in PTX, or that only nvcc can compile. The tests' emulation has its own file of
// this name.

#include <cstdint>

namespace pirogue::cuda {

// The memory that the launch's `shared_bytes` asked for, aligned to 16 bytes.
__device__ __forceinline__ void* dynamic_shared_memory() {
  extern __shared__ __align__(16) unsigned char memory[];
  return memory;
}

__device__ __forceinline__ float float_from_f16(uint16_t bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

// These two round to nearest, ties to even.
__device__ __forceinline__ uint16_t f16_from_float(float value) {
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

__device__ __forceinline__ uint16_t bf16_from_float(float value) {
  uint16_t bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

}  // namespace pirogue::cuda
