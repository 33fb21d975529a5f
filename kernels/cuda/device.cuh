#pragma once

// What every .cu file needs: launching, element types, wide accesses, sums over warps and blocks, and faults.

#include <cstring>

#include "kernels/cuda/divider.h"
#include "kernels/cuda/element.h"
#include "kernels/cuda/intrinsics.cuh"
#include "kernels/cuda/runtime/fault.h"
#include "kernels/cuda/runtime/status.h"

#define PIROGUE_FOR_FLOATS(EACH) EACH(float) EACH(double) EACH(F16) EACH(BF16)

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
void launch_with(cudaLaunchAttribute* attribute, void (*kernel)(Parameters...), const Grid& grid,
                 cudaStream_t stream, const Arguments&... arguments) {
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
  config.attrs = attribute;
  config.numAttrs = attribute != nullptr ? 1 : 0;
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "a kernel launch");
}

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), const Grid& grid, cudaStream_t stream,
            const Arguments&... arguments) {
  launch_with(nullptr, kernel, grid, stream, arguments...);
}

// From sm_90 on, this lets the kernel start while the one before it ends. Each of its threads must call
// `await_earlier_kernels` before it reads or writes global memory. Graphs keep that order from CUDA 12.3 on.
template <class... Parameters, class... Arguments>
void launch_early(void (*kernel)(Parameters...), const Grid& grid, cudaStream_t stream,
                  const Arguments&... arguments) {
  // Code that was compiled for an older GPU does not wait, whatever GPU runs it.
  cudaFuncAttributes compiled{};
  check(cudaFuncGetAttributes(&compiled, kernel), "cudaFuncGetAttributes");
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  launch_with(compiled.ptxVersion >= 90 && CUDART_VERSION >= 12030 ? &early : nullptr, kernel, grid, stream,
              arguments...);
}

// The thread's number among all along x.
__device__ __forceinline__ int64_t thread_number() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

// One access a thread leaves too few bytes in flight to keep the memory busy, so a thread may take several
// items, a block apart.
inline constexpr int kItems = 4;
inline int64_t blocks_for_items(int64_t count) { return divide_up(count, kBlock * kItems); }

// Calls `store(item, load(item))` for the thread's items in that block of kBlock threads, loading all first.
template <class Load, class Store>
__device__ __forceinline__ void move_items(int64_t block, int64_t count, Load load, Store store) {
  const int64_t first = block * (kBlock * kItems) + threadIdx.x;
  decltype(load(first)) values[kItems] = {};
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    if (first + i * kBlock < count) values[i] = load(first + i * kBlock);
  }
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    if (first + i * kBlock < count) store(first + i * kBlock, values[i]);
  }
}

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

// The type that moves 1, 2, 4, 8 or 16 bytes at once.
template <size_t kBytes>
using Bits = std::conditional_t<
    kBytes == 16, uint4,
    std::conditional_t<
        kBytes == 8, uint2,
        std::conditional_t<kBytes == 4, uint32_t, std::conditional_t<kBytes == 2, uint16_t, uint8_t>>>>;

// Calls `visit(Bits<bytes>{})`.
template <class Visit>
void with_bits(int64_t bytes, const Visit& visit) {
  if (bytes == 16) return visit(Bits<16>{});
  if (bytes == 8) return visit(Bits<8>{});
  if (bytes == 4) return visit(Bits<4>{});
  if (bytes == 2) return visit(Bits<2>{});
  visit(Bits<1>{});
}

// Neighbouring elements that one instruction moves.
template <class T, int kCount>
struct Packet {
  static_assert(sizeof(T) * kCount <= 16);

  T elements[kCount];

  __device__ __forceinline__ T& operator[](int index) { return elements[index]; }
  __device__ __forceinline__ const T& operator[](int index) const { return elements[index]; }
};

// How many elements fill the widest access.
template <class T>
inline constexpr int kPacketSize = 16 / sizeof(T);

// A packet moves as Bits, or else nvcc may split the access. Taking the Bits apart waits for their load, so a
// kernel with several loads starts them all first.
template <class T, int kCount>
__device__ __forceinline__ Packet<T, kCount> packet_of(const Bits<sizeof(T) * kCount>& bits) {
  Packet<T, kCount> packet;
  memcpy(static_cast<void*>(&packet), &bits, sizeof(bits));
  return packet;
}

template <class T, int kCount>
__device__ __forceinline__ Bits<sizeof(T) * kCount> bits_of(const Packet<T, kCount>& packet) {
  Bits<sizeof(T) * kCount> bits;
  memcpy(&bits, &packet, sizeof(bits));
  return bits;
}

// For these three, the address is a multiple of the packet's size.
template <int kCount, class T>
__device__ __forceinline__ Bits<sizeof(T) * kCount> load_bits(const T* from) {
  return *reinterpret_cast<const Bits<sizeof(T) * kCount>*>(from);
}

template <int kCount, class T>
__device__ __forceinline__ Packet<T, kCount> load_packet(const T* from) {
  return packet_of<T, kCount>(load_bits<kCount>(from));
}

template <int kCount, class T>
__device__ __forceinline__ void store_packet(T* to, const Packet<T, kCount>& packet) {
  *reinterpret_cast<Bits<sizeof(T) * kCount>*>(to) = bits_of(packet);
}

// Neighbouring elements as f32, in packets of up to 16 bytes, to whose size the address is aligned.
template <class T, int kCount>
__device__ __forceinline__ void load_widened(const T* from, float (&values)[kCount]) {
  constexpr int kWidth = kCount < kPacketSize<T> ? kCount : kPacketSize<T>;
#pragma unroll
  for (int first = 0; first < kCount; first += kWidth) {
    const Packet<T, kWidth> packet = load_packet<kWidth>(from + first);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) values[first + i] = widen(packet[i]);
  }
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

__device__ __forceinline__ bool must_stop(const FaultSink& sink) {
  return sink.stops && sink.fault->site != 0;
}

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
