#pragma once

// Kernels that make one pass over their operands. Except in a transposition, the result may be an operand
// of the same size.

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/cpu/thread_pool.h"
#include "kernels/cpu/tuned/vector_kernels.h"

namespace pirogue::cpu::tuned {

// The epilogue's activation, scale and shift, on a dense [rows, columns].
void activate(const VectorKernels& kernels, ThreadPool& pool, const float* x, int64_t rows, int64_t columns,
              const Epilogue& epilogue, float* y);

// `scale` and `bias` may be null.
void layer_norm(const VectorKernels& kernels, ThreadPool& pool, const float* x, int64_t rows, int64_t columns,
                const float* scale, const float* bias, float epsilon, float* y, float* means,
                float* variances);

// Joins dense matrices of `rows` rows side by side.
void concat(const VectorKernels& kernels, ThreadPool& pool, const void* const* parts,
            std::span<const int64_t> widths, int64_t rows, float* y);

// From [batch, rows, columns] to [batch, columns, rows].
void transpose(const VectorKernels& kernels, ThreadPool& pool, const float* x, int64_t batch, int64_t rows,
               int64_t columns, float* y);

// A binary op on dense operands whose shapes broadcast as in NumPy.
class BroadcastBinary {
 public:
  BroadcastBinary(BinaryOp op, std::span<const int64_t> a_shape, std::span<const int64_t> b_shape);

  void run(const VectorKernels& kernels, ThreadPool& pool, const float* a, const float* b, float* out) const;

 private:
  struct Dim {
    int64_t size;
    int64_t a_stride;
    int64_t b_stride;
  };
  BinaryOp op_;
  std::vector<Dim> dims_;  // innermost first, neighbours merged where they can be; at least two
  int64_t count_ = 1;
};

}  // namespace pirogue::cpu::tuned
