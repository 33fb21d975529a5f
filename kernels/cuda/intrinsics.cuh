#pragma once

// Everything that is written in PTX, or that only nvcc can compile. The tests' emulation has its own file of
// this name.

#include "kernels/cuda/element.h"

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

// Two elements of T, F16 or BF16, in one register.
template <class T>
__device__ __forceinline__ uint32_t pack_halves(float low, float high) {
  uint32_t pair;
  if constexpr (std::is_same_v<T, F16>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

// Starts to bring global memory into the cache.
__device__ __forceinline__ void prefetch(const void* address) {
  asm volatile("prefetch.global.L1 [%0];" : : "l"(__cvta_generic_to_global(address)));
}

// Starts to bring aligned packets into the second-level cache, where the GPU has an instruction for that.
// That cache is never stale, so another kernel may still be writing them.
__device__ __forceinline__ void prefetch_to_l2([[maybe_unused]] const void* address,
                                               [[maybe_unused]] uint32_t bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;"
               :
               : "l"(__cvta_generic_to_global(address)), "r"(bytes));
#endif
}

// See `launch_early`. It also lets the next such kernel start.
__device__ __forceinline__ void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" : : : "memory");
  asm volatile("griddepcontrol.launch_dependents;" : : : "memory");
#endif
}

// 2^x to about 22 bits, and 0 where that is subnormal.
__device__ __forceinline__ float rough_exp2(float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}

__device__ __forceinline__ uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Starts to copy 16 aligned bytes from global to shared memory, or to write zeros if they are not `present`.
__device__ __forceinline__ void start_copy(void* to, const void* from, bool present) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(shared_address(to)), "l"(__cvta_generic_to_global(from)), "r"(present ? 16 : 0)
               : "memory");
}

// Waits for the copies that this thread has started.
__device__ __forceinline__ void finish_copies() { asm volatile("cp.async.wait_all;" : : : "memory"); }

// Loads four 8x8 matrices of 16-bit elements from shared memory. Lane 8i + r gives row r of matrix i, and
// lane 4g + t gets, in parts[i], the columns 2t and 2t + 1 of its row g.
__device__ __forceinline__ void load_matrices(uint32_t (&parts)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(parts[0]), "=r"(parts[1]), "=r"(parts[2]), "=r"(parts[3])
               : "r"(shared_address(row))
               : "memory");
}

__device__ __forceinline__ void load_matrices_transposed(uint32_t (&parts)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(parts[0]), "=r"(parts[1]), "=r"(parts[2]), "=r"(parts[3])
               : "r"(shared_address(row))
               : "memory");
}

// The warp adds the product of a 16x16 tile and a 16x8 tile, on the tensor cores. With 2t standing for 2t and
// 2t + 1, lane 4g + t holds
//   in a:    (g, 2t), (g + 8, 2t), (g, 2t + 8), (g + 8, 2t + 8);
//   in b:    (2t, g), (2t + 8, g);
//   in sums: (g, 2t), (g + 8, 2t).
template <class T>
__device__ __forceinline__ void multiply_tiles(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0,
                                               uint32_t b1) {
#define PIROGUE_MMA(types)                                                            \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." types                         \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (std::is_same_v<T, F16>) {
    PIROGUE_MMA("f16.f16");
  } else {
    PIROGUE_MMA("bf16.bf16");
  }
#undef PIROGUE_MMA
}

}  // namespace pirogue::cuda
