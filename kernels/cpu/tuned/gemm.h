#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/cpu/thread_pool.h"
#include "kernels/cpu/tuned/vector_kernels.h"

namespace pirogue::cpu::tuned {

// A [depth, columns] matrix in the layout that kPanelColumns describes.
struct PackedMatrix {
  const float* data = nullptr;
  int64_t depth = 0;
  int64_t columns = 0;
  const float* next = nullptr;  // a matrix as deep that is used after this one, to fetch meanwhile
};

constexpr int64_t packed_floats(int64_t depth, int64_t columns) {
  return depth * round_up(columns, kPanelColumns);
}

// Writes packed_floats(depth, columns) floats.
PackedMatrix pack_matrix(const VectorKernels& kernels, MatrixView source, int64_t depth, int64_t columns,
                         float* packed);
PackedMatrix pack_matrix(const VectorKernels& kernels, ThreadPool& pool, MatrixView source, int64_t depth,
                         int64_t columns, float* packed);

// Part `index` of [0, count) cut into `parts` nearly equal ranges of whole units.
inline Range part_of(int64_t count, int64_t unit, int64_t parts, int64_t index) {
  const int64_t units = divide_up(count, unit);
  return {units * index / parts * unit, std::min(count, units * (index + 1) / parts * unit)};
}

// Cuts a [rows, columns] result into blocks for the threads. One thread makes the whole of each sum.
class BlockGrid {
 public:
  // More rows than this would push a block's left side out of a 512 KiB cache.
  static constexpr int64_t kMostRows = 144;

  BlockGrid(const VectorKernels& kernels, int64_t rows, int64_t columns, int64_t depth, int threads);

  int64_t size() const { return row_blocks_ * column_blocks_; }
  Range rows(int64_t block) const;
  Range columns(int64_t block) const;

 private:
  int64_t rows_;
  int64_t columns_;
  int64_t column_unit_;
  int64_t row_blocks_;
  int64_t column_blocks_;
};

// The given columns of epilogue(a * b), on this thread. `c` and the epilogue point at column 0 of the
// block's first row. `a` may be shallower than `b`, whose last rows are then left out.
void multiply_block(const VectorKernels& kernels, const RowBlock& a, const PackedMatrix& b, Range columns,
                    const Epilogue& epilogue, float* c, int64_t c_stride);

// The same for the [rows, depth] matrix at `a`, of any height.
void multiply_rows(const VectorKernels& kernels, const float* a, int64_t a_stride, int64_t rows,
                   int64_t depth, const PackedMatrix& b, Range columns, const Epilogue& epilogue, float* c,
                   int64_t c_stride);

// c = epilogue(a * b), with `a` a dense [rows, b.depth] and `c` a dense [rows, b.columns].
void gemm(const VectorKernels& kernels, ThreadPool& pool, const float* a, int64_t rows, const PackedMatrix& b,
          const Epilogue& epilogue, float* c);

// A right side that is packed a piece at a time, in cache, and never held whole in that form.
class MatrixSource {
 public:
  // A piece has so many rows and columns at most, and begins at multiples of kPanelColumns in both.
  static constexpr int64_t kPieceDepth = 512;
  static constexpr int64_t kPieceColumns = 64;
  static constexpr int64_t kScratchFloats = kPieceDepth * kPieceColumns;  // for each thread

  virtual ~MatrixSource() = default;
  virtual PackedMatrix pack(const VectorKernels& kernels, Range depth, Range columns,
                            float* packed) const = 0;
};

class PlainMatrix final : public MatrixSource {
 public:
  explicit PlainMatrix(MatrixView view) : view_(view) {}
  PackedMatrix pack(const VectorKernels& kernels, Range depth, Range columns, float* packed) const override;

 private:
  MatrixView view_;
};

// As the other `gemm`, for a `b` of [depth, columns].
void gemm(const VectorKernels& kernels, ThreadPool& pool, const float* a, int64_t rows, const MatrixSource& b,
          int64_t depth, int64_t columns, const Epilogue& epilogue, float* c, float* scratch);

}  // namespace pirogue::cpu::tuned
