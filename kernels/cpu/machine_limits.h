#pragma once

#include <cstdint>

#include "kernels/cpu/thread_pool.h"

namespace pirogue::cpu {

// Keeps one core's f32 multiply-add units busy for a fraction of a millisecond. Returns the flops done.
int64_t saturate_multiply_add();

// What a pool's threads can do together at best, in a second.
struct MachineLimits {
  double flops = 0;
  double bytes = 0;         // read plus written, in a copy too large for a cache
  double cached_bytes = 0;  // the same, in one that stays in each core's own
};

// Takes about a tenth of a second, and 64 MiB.
MachineLimits measure_limits(ThreadPool& pool);

}  // namespace pirogue::cpu
