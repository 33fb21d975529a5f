#pragma once

#include <cstdint>
#include <vector>

#include "kernels/cpu/tuned/gemm.h"

namespace pirogue::cpu::tuned {

// A stack of products whose right sides are known only at run time. The result is a dense
// [items, rows, columns].
struct BatchedMatmul {
  // Where each item's operands start; a broadcast operand repeats its offsets.
  struct Item {
    int64_t a = 0;
    int64_t b = 0;
  };
  std::vector<Item> items;
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;
  bool transpose_a = false;  // stored as [depth, rows]
  bool transpose_b = false;  // stored as [columns, depth]

  int64_t scratch_floats_per_thread() const;
  void run(const VectorKernels& kernels, ThreadPool& pool, const float* a, const float* b, float* c,
           float* scratch) const;
};

}  // namespace pirogue::cpu::tuned
