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

// Both take the work of one iteration.
inline void count_flops(benchmark::State& state, int64_t flops) {
  state.counters["flops"] = {static_cast<double>(flops), benchmark::Counter::kIsIterationInvariantRate};
}
inline void count_floats(benchmark::State& state, int64_t read_and_written) {
  state.counters["bytes"] = {static_cast<double>(read_and_written * sizeof(float)),
                             benchmark::Counter::kIsIterationInvariantRate};
}

}  // namespace pirogue::bench
