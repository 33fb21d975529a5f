#pragma once

#include <cstdint>
#include <vector>

#include "kernels/cpu/thread_pool.h"
#include "kernels/cpu/tuned/vector_kernels.h"

namespace pirogue::cpu::tuned {

// Pooling of a [batch, height, width, channels] image. One cell each way makes it a global reduction.
struct Pooling {
  // The rows or the columns that one output reads, at least one, and what their sum is divided by.
  struct Cell {
    Range inputs;
    int64_t divisor = 1;
  };
  bool takes_max = false;
  int64_t batch = 1;
  int64_t height = 1;
  int64_t width = 1;
  int64_t channels = 1;
  std::vector<Cell> down;
  std::vector<Cell> across;

  void run(const VectorKernels& kernels, ThreadPool& pool, const float* input, float* output) const;
};

}  // namespace pirogue::cpu::tuned
