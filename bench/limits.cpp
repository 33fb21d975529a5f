// What this machine can do at best, for reading the kernels' figures against.

#include <benchmark/benchmark.h>

#include <cstring>

#include "bench/support.h"

namespace pirogue::bench {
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

void limit_multiply_add(benchmark::State& state) {
  if (!__builtin_cpu_supports("fma") || !__builtin_cpu_supports("avx2")) return state.SkipWithError("no FMA");
  const auto loop = __builtin_cpu_supports("avx512f") ? multiply_add_512 : multiply_add_256;
  cpu::ThreadPool pool(threads_of(state));
  for (auto _ : state) pool.run(pool.size(), [&](int64_t, int) { loop(); });
  count_flops(state, pool.size() * loop());
}
BENCHMARK(limit_multiply_add)->Apply(on_one_and_two_threads);
#endif

void limit_copy_64_mib(benchmark::State& state) {
  constexpr int64_t kCount = 16 << 20;
  cpu::ThreadPool pool(threads_of(state));
  const Floats from(kCount), to(kCount);
  for (auto _ : state) {
    pool.run_ranges(kCount, 1, [&](int64_t begin, int64_t end) {
      std::memcpy(to.data() + begin, from.data() + begin, (end - begin) * sizeof(float));
    });
  }
  count_floats(state, 2 * kCount);
}
BENCHMARK(limit_copy_64_mib)->Apply(on_one_and_two_threads);

}  // namespace
}  // namespace pirogue::bench
