#pragma once

// What every .cu file needs: launching, element types, wide accesses, sums over warps and blocks, and faults.

#include "kernels/cuda/divider.h"
#include "kernels/cuda/element.h"
#include "kernels/cuda/fault.h"
#include "kernels/cuda/intrinsics.cuh"
#include "kernels/cuda/status.h"

namespace pirogue::cuda {

inline constexpr int kWarp = 32;
inline constexpr unsigned kAllLanes = 0xffffffffU;
// The threads of a block, where nothing calls for another number.
inline constexpr int kBlock = 256;

struct Grid {
  int64_t blocks;  // along x; the launch is skipped if there are none
  int threads = kBlock;
  size_t shared_bytes = 0;
  int blocks_y = 1;
};

// A thread for each of `count` items. The last block may have threads to spare.
inline Grid thread_each(int64_t count) { return {divide_up(count, kBlock)}; }

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), const Grid& grid, cudaStream_t stream,
            const Arguments&... arguments) {
  constexpr size_t kSharedWithoutAsking = 48 << 10;
  if (grid.blocks == 0 || grid.blocks_y == 0) return;
  if (grid.blocks > INT32_MAX) fail_status(cudaErrorInvalidConfiguration, "a launch of over 2^31 blocks");
  if (grid.shared_bytes > kSharedWithoutAsking) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               static_cast<int>(grid.shared_bytes)),
          "cudaFuncSetAttribute");
  }
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(grid.blocks), grid.blocks_y);
  config.blockDim = dim3(grid.threads);
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = stream;
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "a kernel launch");
}

// The thread's number among all along x.
__device__ __forceinline__ int64_t thread_number() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

template <class T>
__device__ __forceinline__ Wide<T> widen(T value) {
  if constexpr (std::is_same_v<T, F16>) {
    return float_from_f16(value.bits);
  } else if constexpr (std::is_same_v<T, BF16>) {
    return __uint_as_float(uint32_t{value.bits} << 16);
  } else {
    return value;
  }
}

template <class T>
__device__ __forceinline__ T narrow(Wide<T> value) {
  if constexpr (std::is_same_v<T, F16>) {
    return {f16_from_float(value)};
  } else if constexpr (std::is_same_v<T, BF16>) {
    return {bf16_from_float(value)};
  } else {
    return value;
  }
}

// Neighbouring elements that one instruction moves, if they make at most 16 bytes.
template <class T, int kCount>
struct alignas(sizeof(T) * kCount < 16 ? sizeof(T) * kCount : 16) Packet {
  T elements[kCount];

  __device__ __forceinline__ T& operator[](int index) { return elements[index]; }
  __device__ __forceinline__ const T& operator[](int index) const { return elements[index]; }
};

// How many elements fill the widest access.
template <class T>
inline constexpr int kPacketSize = 16 / sizeof(T);

// For these two, the address is aligned as the packet is.
template <int kCount, class T>
__device__ __forceinline__ Packet<T, kCount> load_packet(const T* from) {
  return *reinterpret_cast<const Packet<T, kCount>*>(from);
}

template <int kCount, class T>
__device__ __forceinline__ void store_packet(T* to, const Packet<T, kCount>& packet) {
  *reinterpret_cast<Packet<T, kCount>*>(to) = packet;
}

// Whether all the addresses are multiples of `bytes`, a power of two. Null is.
template <class... Ts>
PIROGUE_HOST_DEVICE bool are_aligned(size_t bytes, const Ts*... addresses) {
  return ((reinterpret_cast<uintptr_t>(addresses) | ...) & (bytes - 1)) == 0;
}

// The value of lane `lane ^ mask`. All of the warp must call it.
template <class T>
__device__ __forceinline__ T exchange_lanes(T value, int mask) {
  if constexpr (std::is_same_v<T, C128>) {
    return {exchange_lanes(value.re, mask), exchange_lanes(value.im, mask)};
  } else if constexpr (sizeof(T) < sizeof(int)) {
    return static_cast<T>(__shfl_xor_sync(kAllLanes, static_cast<int>(value), mask));
  } else {
    return __shfl_xor_sync(kAllLanes, value, mask);
  }
}

// Combines the values of each `lanes` neighbouring lanes, a power of two, and gives all of them the result.
// All of the warp must call it.
template <class T, class Combine>
__device__ __forceinline__ T reduce_lanes(T value, Combine combine, int lanes = kWarp) {
  for (int mask = lanes / 2; mask > 0; mask /= 2) value = combine(value, exchange_lanes(value, mask));
  return value;
}

// The same for each `threads` neighbouring threads, a power of two. All of the block, which is made of whole
// warps, must call it.
template <class T, class Combine>
__device__ __forceinline__ T reduce_threads(T value, Combine combine, int threads) {
  if (threads <= kWarp) return reduce_lanes(value, combine, threads);
  __shared__ T of_warps[kWarp];
  const int warps = threads / kWarp;
  const int warp = static_cast<int>(threadIdx.x) / kWarp;
  value = reduce_lanes(value, combine);
  __syncthreads();  // an earlier call may still be reading
  if (threadIdx.x % kWarp == 0) of_warps[warp] = value;
  __syncthreads();
  return reduce_lanes(of_warps[(warp & -warps) + (threadIdx.x & (warps - 1))], combine, warps);
}

struct Plus {
  template <class T>
  __device__ __forceinline__ T operator()(T x, T y) const {
    return x + y;
  }
};

// Records a fault, unless the run has one already. The caller goes on, and must stay within its memory.
__device__ __forceinline__ void report(const FaultSink& sink, uint32_t cause, int64_t first = 0,
                                       int64_t second = 0, int64_t third = 0) {
  if (atomicCAS(&sink.fault->site, 0U, sink.site) != 0) return;
  sink.fault->cause = cause;
  sink.fault->values[0] = first;
  sink.fault->values[1] = second;
  sink.fault->values[2] = third;
}

}  // namespace pirogue::cuda
