#include "kernels/cpu/tuned/batched_matmul.h"

#include <algorithm>

namespace pirogue::cpu::tuned {
namespace {

// A task packs this many columns of one item and uses them while they are in cache.
constexpr int64_t kTaskColumns = 128;

// A single row would not repay packing, so it meets the right side where that lies.
void multiply_single_rows(const BatchedMatmul& product, const VectorKernels& kernels, ThreadPool& pool,
                          const float* a, const float* b, float* c) {
  const int64_t depth = product.depth, columns = product.columns;
  pool.run_ranges(std::ssize(product.items) * columns, 32768 / (depth + 1) + 1, [&](int64_t at, int64_t end) {
    while (at < end) {
      const BatchedMatmul::Item& item = product.items[at / columns];
      const int64_t left = at % columns, width = std::min(columns - left, end - at);
      if (product.transpose_b || columns == 1) {
        kernels.dot_rows(b + item.b + left * depth, depth, width, depth, a + item.a, c + at);
      } else {
        kernels.weigh_rows(b + item.b + left, columns, depth, width, a + item.a, c + at);
      }
      at += width;
    }
  });
}

void multiply_single_columns(const BatchedMatmul& product, const VectorKernels& kernels, ThreadPool& pool,
                             const float* a, const float* b, float* c) {
  const int64_t depth = product.depth, rows = product.rows;
  pool.run_ranges(std::ssize(product.items) * rows, 32768 / (depth + 1) + 1, [&](int64_t at, int64_t end) {
    while (at < end) {
      const BatchedMatmul::Item& item = product.items[at / rows];
      const int64_t top = at % rows, height = std::min(rows - top, end - at);
      kernels.dot_rows(a + item.a + top * depth, depth, height, depth, b + item.b, c + at);
      at += height;
    }
  });
}

}  // namespace

int64_t BatchedMatmul::scratch_floats_per_thread() const {
  if (rows == 1) return 0;
  const int64_t transposed = transpose_a ? std::min(rows, BlockGrid::kMostRows) * depth : 0;
  return packed_floats(depth, std::min(columns, kTaskColumns)) + round_up(transposed, kPanelColumns);
}

void BatchedMatmul::run(const VectorKernels& kernels, ThreadPool& pool, const float* a, const float* b,
                        float* c, float* scratch) const {
  if (rows == 1) return multiply_single_rows(*this, kernels, pool, a, b, c);
  if (columns == 1 && !transpose_a) return multiply_single_columns(*this, kernels, pool, a, b, c);
  const int64_t column_parts = divide_up(columns, kTaskColumns);
  const int64_t pieces = static_cast<int64_t>(items.size()) * column_parts;
  if (pieces == 0 || rows == 0) return;
  // Cutting the rows repeats the packing, so it is done only to keep threads busy.
  const int64_t row_parts = std::min(divide_up(pool.size(), pieces), divide_up(rows, 4 * kTileRows));
  pool.run(pieces * row_parts, [&](int64_t task, int thread) {
    const int64_t index = task / row_parts / column_parts;
    const int64_t left = task / row_parts % column_parts * kTaskColumns;
    const int64_t width = std::min(kTaskColumns, columns - left);
    float* own = scratch + thread * scratch_floats_per_thread();
    const float* right = b + items[index].b;
    const MatrixView source =
        transpose_b ? MatrixView{right + left * depth, 1, depth} : MatrixView{right + left, columns, 1};
    const PackedMatrix packed = pack_matrix(kernels, source, depth, width, own);
    const int64_t end = rows * (task % row_parts + 1) / row_parts;
    for (int64_t top = rows * (task % row_parts) / row_parts; top < end; top += BlockGrid::kMostRows) {
      const int64_t count = std::min(end - top, BlockGrid::kMostRows);
      const float* block = a + items[index].a + top * depth;
      if (transpose_a) {
        float* upright = own + packed_floats(depth, width);
        kernels.transpose(a + items[index].a + top, rows, depth, count, upright, depth);
        block = upright;
      }
      multiply_rows(kernels, block, depth, count, depth, packed, {0, width}, {},
                    c + (index * rows + top) * columns + left, columns);
    }
  });
}

}  // namespace pirogue::cpu::tuned
