#include "kernels/cpu/tuned/vector_kernels.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "ir/host_tensor.h"

// Highway includes this file again for each instruction set: AVX-512, AVX2 and the compiler's baseline.
#ifndef HWY_DISABLED_TARGETS
#if defined(__SSSE3__)  // Then the baseline is one of the SSE sets, and must stay.
#define HWY_DISABLED_TARGETS 0
#else
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#endif
#endif
// NEON is Arm's baseline. Unless it is told that it cannot ask the processor, Highway compiles it with the
// instructions for AES, and GCC then cannot inline its vectors into an implicit constructor.
#if defined(__aarch64__)
#define HWY_COMPILE_ONLY_STATIC
#define TOOLCHAIN_MISS_SYS_AUXV_H
#endif
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/tuned/vector_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <array>

HWY_BEFORE_NAMESPACE();
namespace pirogue::cpu::tuned::HWY_NAMESPACE {
namespace {
#include "kernels/cpu/tuned/simd/vec-inl.h"
// The loops come after the vector type that they are written in.
#include "kernels/cpu/tuned/simd/loops-inl.h"
#if HWY_ARCH_X86 && HWY_TARGET == HWY_AVX3
constexpr auto kMultiplyNarrowByDots = multiply_narrow<true>;
#endif
}  // namespace
}  // namespace pirogue::cpu::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pirogue::cpu::tuned {
namespace {

// The compiler is asked, and not Highway: its shared library spends milliseconds calibrating a timer when
// it is loaded, and is not loaded if nothing calls it.
std::vector<VectorKernels> find_supported() {
  std::vector<VectorKernels> found;
#if HWY_ARCH_X86
  const auto add = [&](int64_t target, const VectorKernels* kernels) {
    if (kernels == nullptr || target >= HWY_STATIC_TARGET) return;
    found.push_back(*kernels);
    found.back().name = hwy::TargetName(target);
  };
  __builtin_cpu_init();
  const bool avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
#if HWY_TARGETS & HWY_AVX3
  if (avx512 && __builtin_cpu_supports("avx512vnni")) {
    found.push_back(N_AVX3::kLoops);
    found.back().name = "AVX3 with VNNI";
    found.back().multiply_narrow = N_AVX3::kMultiplyNarrowByDots;
  }
#endif
  if (avx512) add(HWY_AVX3, HWY_CHOOSE_AVX3(kLoops));
  if (avx2) add(HWY_AVX2, HWY_CHOOSE_AVX2(kLoops));
#endif
  found.push_back(HWY_STATIC_DISPATCH(kLoops));
  found.back().name = hwy::TargetName(HWY_STATIC_TARGET);
  return found;
}

}  // namespace

std::span<const VectorKernels> supported_vector_kernels() {
  static const std::vector<VectorKernels> supported = find_supported();
  return supported;
}

}  // namespace pirogue::cpu::tuned
#endif
