#pragma once

#include <cstdint>

#include "kernels/cpu/thread_pool.h"

namespace pirogue::cpu::tuned {

// Of channels-last images, in two passes over memory.
struct GroupNorm {
  int64_t scratch_bytes(int threads) const;
  // `scale` and `bias` may be null, and x may be y.
  void run(ThreadPool& pool, const float* x, const float* scale, const float* bias, float* y,
           void* scratch) const;

  int64_t batch;
  int64_t pixels;
  int64_t channels;
  int64_t groups;
  double epsilon;
};

}  // namespace pirogue::cpu::tuned
