#pragma once

#include <benchmark/benchmark.h>

#include <memory>

#include "ir/host_tensor.h"
#include "kernels/cpu/thread_pool.h"

namespace pirogue::bench {

// Small numbers, in memory like an arena's.
class Floats {
 public:
  explicit Floats(int64_t count) : memory_(allocate_bytes(count * sizeof(float))) {
    for (int64_t i = 0; i < count; ++i) data()[i] = static_cast<float>(i * 7 % 13 - 6) / 64;
  }
  float* data() const { return static_cast<float*>(memory_.get()); }

 private:
  std::shared_ptr<void> memory_;
};

inline void on_one_and_two_threads(benchmark::internal::Benchmark* benchmark) {
  benchmark->ArgName("threads")->Arg(1)->Arg(2)->UseRealTime()->Unit(benchmark::kMicrosecond);
}
inline int threads_of(const benchmark::State& state) { return static_cast<int>(state.range(0)); }

inline benchmark::Counter rate_of(double each_iteration) {
  return {each_iteration, benchmark::Counter::kIsIterationInvariantRate};
}

// What bounds a kernel. The amount of work is in flops, in bytes read, or in bytes read plus written.
enum class Limit : uint8_t { kMultiplyAdd, kRead, kCopy };

// Reports the rate of one iteration's work, and its share of the limit, which it measures there and then.
void count_work(benchmark::State& state, cpu::ThreadPool& pool, Limit limit, int64_t amount);

}  // namespace pirogue::bench
