#include "kernels/cpu/machine_limits.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>

#include "ir/host_tensor.h"
#include "kernels/cpu/streaming_store.h"

namespace pirogue::cpu {
namespace {

#if defined(__x86_64__)
constexpr int64_t kRounds = 100'000;
constexpr int64_t kChains = 12;

// In assembly, so that the compiler can neither drop the work nor narrow it. Both return their flops.
__attribute__((target("avx2,fma"))) int64_t multiply_add_256() {
  asm volatile(
      "vzeroall; mov %0, %%rax\n"
      "1: .irp chain, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11\n"
      "vfmadd231ps %%ymm15, %%ymm15, %%ymm\\chain\n"
      ".endr; dec %%rax; jnz 1b; vzeroupper" ::"i"(kRounds)
      : "rax", "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10",
        "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
  return kRounds * kChains * 16;
}

__attribute__((target("avx512f"))) int64_t multiply_add_512() {
  asm volatile(
      "vzeroall; mov %0, %%rax\n"
      "1: .irp chain, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11\n"
      "vfmadd231ps %%zmm15, %%zmm15, %%zmm\\chain\n"
      ".endr; dec %%rax; jnz 1b; vzeroupper" ::"i"(kRounds)
      : "rax", "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10",
        "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
  return kRounds * kChains * 32;
}
#endif

// The best of several tries, since whatever else the machine does can only slow one down.
template <class Work>
double best_rate(int tries, const Work& work) {
  double best = 0;
  for (int i = 0; i < tries; ++i) {
    const auto start = std::chrono::steady_clock::now();
    const auto done = static_cast<double>(work());
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    best = std::max(best, done / time.count());
  }
  return best;
}

}  // namespace

int64_t saturate_multiply_add() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f")) return multiply_add_512();
  if (__builtin_cpu_supports("fma") && __builtin_cpu_supports("avx2")) return multiply_add_256();
#endif
  return 0;
}

MachineLimits measure_limits(ThreadPool& pool) {
  constexpr int64_t kCopied = 32 << 20;
  const auto multiply_add = [&] {
    std::atomic<int64_t> flops = 0;
    pool.run(pool.size(), [&](int64_t, int) { flops += saturate_multiply_add(); });
    return flops.load();
  };
  const std::shared_ptr<void> from = allocate_bytes(kCopied), to = allocate_bytes(kCopied);
  std::memset(from.get(), 1, kCopied);
  const auto copy = [&] {
    copy_bytes(to.get(), from.get(), kCopied, pool);
    return 2 * kCopied;
  };
  const auto copy_in_cache = [&] {
    constexpr int64_t kRepeats = 100;
    const int64_t each = std::min<int64_t>(64 << 10, kCopied / pool.size());
    pool.run(pool.size(), [&](int64_t part, int) {
      for (int64_t i = 0; i < kRepeats; ++i) {
        ResultWriter(each).copy(static_cast<std::byte*>(to.get()) + part * each,
                                static_cast<std::byte*>(from.get()) + part * each, each);
      }
    });
    return 2 * each * kRepeats * pool.size();
  };
  return {best_rate(40, multiply_add), best_rate(8, copy), best_rate(40, copy_in_cache)};
}

}  // namespace pirogue::cpu
