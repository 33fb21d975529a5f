// What this machine can do at best, for reading the kernels' figures against.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>

#include "bench/support.h"
#include "kernels/cpu/machine_limits.h"

namespace pirogue::bench {
namespace {

// Each of these does its work once on all of the pool's threads, and returns its flops or its bytes.

int64_t multiply_add(cpu::ThreadPool& pool) {
  std::atomic<int64_t> flops = 0;
  pool.run(pool.size(), [&](int64_t, int) { flops += cpu::saturate_multiply_add(); });
  return flops;
}

// One float of each cache line, in several streams: one stream alone does not keep the memory busy.
int64_t read_512_mib(cpu::ThreadPool& pool) {
  constexpr int64_t kCount = 128 << 20, kLine = 16, kStreams = 8;
  static const Floats memory(kCount);
  pool.run_ranges(kCount, 1, [&](int64_t begin, int64_t end) {
    const volatile float* data = memory.data() + begin;
    const int64_t length = (end - begin) / kStreams - 5 * kLine;  // so that the streams use different sets
    for (int64_t at = 0; at < length; at += kLine) {
      for (int64_t stream = 0; stream < kStreams; ++stream) data[stream * length + at];
    }
  });
  return kCount * sizeof(float);
}

int64_t copy_64_mib(cpu::ThreadPool& pool) {
  constexpr int64_t kCount = 16 << 20;
  static const Floats from(kCount), to(kCount);
  pool.run_ranges(kCount, 1, [&](int64_t begin, int64_t end) {
    std::memcpy(to.data() + begin, from.data() + begin, (end - begin) * sizeof(float));
  });
  return 2 * kCount * sizeof(float);
}

using Work = int64_t (*)(cpu::ThreadPool&);

void time_work(benchmark::State& state, Work work, const char* counter) {
  cpu::ThreadPool pool(threads_of(state));
  const int64_t amount = work(pool);
  if (amount == 0) return state.SkipWithError("not measured on this processor");
  for (auto _ : state) work(pool);
  state.counters[counter] = rate_of(static_cast<double>(amount));
}

void limit_multiply_add(benchmark::State& state) { time_work(state, multiply_add, "flops"); }
void limit_read_512_mib(benchmark::State& state) { time_work(state, read_512_mib, "bytes"); }
void limit_copy_64_mib(benchmark::State& state) { time_work(state, copy_64_mib, "bytes"); }
BENCHMARK(limit_multiply_add)->Apply(on_one_and_two_threads);
BENCHMARK(limit_read_512_mib)->Apply(on_one_and_two_threads);
BENCHMARK(limit_copy_64_mib)->Apply(on_one_and_two_threads);

// The best rate of a few tries.
double best_rate(Work work, cpu::ThreadPool& pool) {
  double best = 0;
  for (int trial = 0; trial < 3; ++trial) {
    const auto start = std::chrono::steady_clock::now();
    const auto amount = static_cast<double>(work(pool));
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    best = std::max(best, amount / time.count());
  }
  return best;
}

}  // namespace

void count_work(benchmark::State& state, cpu::ThreadPool& pool, Limit limit, int64_t amount) {
  const Work work = limit == Limit::kMultiplyAdd ? multiply_add
                    : limit == Limit::kRead      ? read_512_mib
                                                 : copy_64_mib;
  state.counters[limit == Limit::kMultiplyAdd ? "flops" : "bytes"] = rate_of(static_cast<double>(amount));
  if (const double best = best_rate(work, pool); best > 0)
    state.counters["% of limit"] = rate_of(100 * static_cast<double>(amount) / best);
}

}  // namespace pirogue::bench
