#pragma once

// What nvcc gives every .cu file, for a host compiler.

#include <cmath>
#include <cstring>
#include <type_traits>

#include "tests/cuda/emulation/emulation.h"

#undef __global__
#undef __device__
#undef __host__
#undef __shared__
#undef __forceinline__
#undef __launch_bounds__
#undef __grid_constant__
#define __global__
#define __device__
#define __host__
#define __shared__ static
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __grid_constant__

// Not macros, since a launch's configuration has members of these names.
inline const uint3& threadIdx = pirogue::emulation::place.thread;
inline const uint3& blockIdx = pirogue::emulation::place.block;
inline const dim3& blockDim = pirogue::emulation::place.threads;
inline const dim3& gridDim = pirogue::emulation::place.blocks;

namespace pirogue::emulation {

template <class... Ts>
struct Arguments {
  template <class Kernel, class... Earlier>
  void call(Kernel kernel, const Earlier&... earlier) const {
    kernel(earlier...);
  }
};

template <class T, class... Rest>
struct Arguments<T, Rest...> {
  T first;
  Arguments<Rest...> rest;

  template <class Kernel, class... Earlier>
  void call(Kernel kernel, const Earlier&... earlier) const {
    rest.call(kernel, earlier..., first);
  }
};

template <class... Ts>
void set_arguments(Arguments<Ts...>& arguments, const std::type_identity_t<Ts>&... values) {
  if constexpr (sizeof...(Ts) > 0) {
    [&](const auto& first, const auto&... rest) {
      std::memcpy(static_cast<void*>(&arguments.first), &first, sizeof(first));
      set_arguments(arguments.rest, rest...);
    }(values...);
  }
}

// Only a pointer that is an argument of its own can be seen, not one within a struct.
template <class T>
bool may_be_given(const T& argument) {
  if constexpr (std::is_pointer_v<T>) return check_pointer(argument);
  return true;
}

// The value that lane `source` offers.
template <class T>
T from_lane(unsigned mask, T value, int source) {
  static_assert(std::is_arithmetic_v<T> && (sizeof(T) == 4 || sizeof(T) == 8),
                "a shuffle moves 32 or 64 bits");
  if ((mask >> source & 1) == 0) stop("a shuffle reads a lane that its mask does not name");
  return *reinterpret_cast<const T*>(meet_lanes(mask, &value, sizeof(T))[source].bytes);
}

template <class T>
T replace(T* address, T value) {
  const T old = *address;
  *address = value;
  return old;
}

}  // namespace pirogue::emulation

template <class... Parameters, class... Given>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const Given&... given) {
  using Arguments = pirogue::emulation::Arguments<Parameters...>;
  static_assert((sizeof(Parameters) + ... + 0) <= 4096, "a kernel takes at most 4 KiB of parameters");
  static_assert(std::is_trivially_copyable_v<Arguments>, "a kernel's arguments are copied as bytes");
  Arguments arguments{};
  pirogue::emulation::set_arguments(arguments, given...);
  if (!(pirogue::emulation::may_be_given(given) && ...)) return cudaErrorInvalidValue;
  const auto run = [](const void* function, const void* bytes) {
    static_cast<const Arguments*>(bytes)->call(
        reinterpret_cast<void (*)(Parameters...)>(const_cast<void*>(function)));
  };
  return pirogue::emulation::launch(
      *config, {reinterpret_cast<const void*>(kernel), run, &arguments, sizeof(arguments)});
}

template <class... Parameters>
cudaError_t cudaFuncSetAttribute(void (*kernel)(Parameters...), cudaFuncAttribute attribute, int value) {
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaErrorInvalidValue;
  return pirogue::emulation::allow_shared_bytes(reinterpret_cast<const void*>(kernel), value);
}

template <class... Parameters>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, void (* /*kernel*/)(Parameters...)) {
  attributes->ptxVersion = 90;
  return cudaSuccess;
}

inline void __syncthreads(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  pirogue::emulation::wait_for_block(file, line);
}
inline void __syncwarp(unsigned mask = ~0U) { pirogue::emulation::meet_lanes(mask, nullptr, 0); }
inline void __threadfence() {}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flipped) {
  return pirogue::emulation::from_lane(mask, value, (pirogue::emulation::place.lane ^ flipped) & 31);
}

template <class T>
T atomicExch(T* address, T value) {
  return pirogue::emulation::replace(address, value);
}
template <class T>
T atomicAdd(T* address, T value) {
  return atomicExch<T>(address, *address + value);
}
template <class T>
T atomicCAS(T* address, T expected, T value) {
  return atomicExch(address, *address == expected ? value : *address);
}

template <class T>
T __ldcg(const T* address) {
  return *address;
}

template <class T>
T __ldcs(const T* address) {
  return *address;
}

inline float __uint_as_float(uint32_t bits) { return __builtin_bit_cast(float, bits); }
inline float rsqrt(float value) { return 1 / std::sqrt(value); }
inline double rsqrt(double value) { return 1 / std::sqrt(value); }
