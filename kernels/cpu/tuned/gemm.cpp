#include "kernels/cpu/tuned/gemm.h"

#include <algorithm>
#include <cstring>

namespace pirogue::cpu::tuned {
namespace {

// How deep a slice of the product goes before its sums are written out. A block's slice of the left side is
// read again for every strip, so it has to stay in the second-level cache.
constexpr int64_t kSliceDepth = 512;
// One tile has little to keep in cache, and long streams read fastest. So it is sliced only beyond this
// depth, to bound the rounding error.
constexpr int64_t kSingleTileDepth = 4096;
constexpr int64_t kMostColumns = 384;
constexpr int64_t kBlocksPerThread = 4;
// Multiply-adds under which a block is not worth handing to another thread.
constexpr int64_t kLeastBlockWork = 1 << 16;
constexpr int64_t kFinishColumns = 64;

void pack_panel(const VectorKernels& kernels, MatrixView source, int64_t depth, int64_t columns,
                int64_t panel, float* packed) {
  const float* from = source.data + panel * kPanelColumns * source.column_stride;
  float* to = packed + panel * kPanelColumns * depth;
  const int64_t width = std::min(kPanelColumns, columns - panel * kPanelColumns);
  if (width < kPanelColumns) std::fill_n(to, depth * kPanelColumns, 0.F);
  if (source.column_stride == 1 && width == kPanelColumns) {
    for (int64_t k = 0; k < depth; ++k) {
      std::memcpy(to + k * kPanelColumns, from + k * source.row_stride, kPanelColumns * sizeof(float));
    }
  } else if (source.row_stride == 1) {
    kernels.transpose(from, source.column_stride, width, depth, to, kPanelColumns);
  } else {
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t c = 0; c < width; ++c) {
        to[k * kPanelColumns + c] = from[k * source.row_stride + c * source.column_stride];
      }
    }
  }
}

// Multiplies one block of the result, a slice of the depth at a time.
class BlockProduct {
 public:
  BlockProduct(const VectorKernels& kernels, const PackedMatrix& b, Range columns, const Epilogue& epilogue,
               float* c, int64_t c_stride)
      : kernels_(kernels), b_(b), columns_(columns), epilogue_(epilogue), c_(c), c_stride_(c_stride) {}

  // Adds `a` times the next rows of b.
  void add_slice(const RowBlock& a, bool last) {
    const int64_t slice_depth = a.depth * static_cast<int64_t>(a.segments.size());
    const bool activates = last && epilogue_.needs_second_pass();
    Strip strip{.a = a, .panel_stride = b_.depth * kPanelColumns, .c_stride = c_stride_};
    // The first slice starts from the bias and the residual, the others from the sums so far.
    Epilogue steps = last ? epilogue_.first_pass() : Epilogue{};
    steps.bias = depth_ == 0 ? epilogue_.bias : nullptr;
    steps.residual = depth_ == 0 ? epilogue_.residual : c_;
    int64_t finished = columns_.begin;
    for (int64_t column = columns_.begin; column < columns_.end;) {
      strip.columns = strip_width(a.count, columns_.end - column);
      strip.b = weights(depth_, column);
      strip.c = c_ + column;
      strip.epilogue = steps.at(column, column);
      column += strip.columns;
      if (column < columns_.end) {
        strip.next_b = weights(depth_, column);
      } else if (!last) {
        strip.next_b = weights(depth_ + slice_depth, columns_.begin);
      } else {
        strip.next_b = column < b_.columns ? weights(0, column) : b_.next;
      }
      kernels_.multiply_strip(strip);
      if (activates && (column - finished >= kFinishColumns || column == columns_.end)) {
        kernels_.activate(c_ + finished, c_ + finished, a.count, column - finished, c_stride_,
                          epilogue_.at(finished, finished));
        finished = column;
      }
    }
    depth_ += slice_depth;
  }

 private:
  int64_t strip_width(int64_t rows, int64_t columns_left) const {
    if (rows == 1 && columns_left >= kernels_.single_row_columns) return kernels_.single_row_columns;
    return columns_left <= kernels_.last_strip_columns ? columns_left : kernels_.strip_columns;
  }

  const float* weights(int64_t depth, int64_t column) const {
    return b_.data + (column / kPanelColumns * b_.depth + depth) * kPanelColumns + column % kPanelColumns;
  }

  const VectorKernels& kernels_;
  const PackedMatrix& b_;
  Range columns_;
  const Epilogue& epilogue_;
  float* c_;
  int64_t c_stride_;
  int64_t depth_ = 0;
};

}  // namespace

PackedMatrix pack_matrix(const VectorKernels& kernels, MatrixView source, int64_t depth, int64_t columns,
                         float* packed) {
  for (int64_t panel = 0; depth > 0 && panel * kPanelColumns < columns; ++panel) {
    pack_panel(kernels, source, depth, columns, panel, packed);
  }
  return {packed, depth, columns};
}

PackedMatrix pack_matrix(const VectorKernels& kernels, ThreadPool& pool, MatrixView source, int64_t depth,
                         int64_t columns, float* packed) {
  if (depth == 0) return {packed, depth, columns};
  pool.run_ranges(divide_up(columns, kPanelColumns), divide_up(1024, depth), [&](int64_t begin, int64_t end) {
    for (int64_t panel = begin; panel < end; ++panel)
      pack_panel(kernels, source, depth, columns, panel, packed);
  });
  return {packed, depth, columns};
}

BlockGrid::BlockGrid(const VectorKernels& kernels, int64_t rows, int64_t columns, int64_t depth, int threads)
    : rows_(rows),
      columns_(columns),
      column_unit_(std::max(kPanelColumns, rows == 1 ? kernels.single_row_columns : kernels.strip_columns)),
      row_blocks_(divide_up(rows, kMostRows)),
      column_blocks_(divide_up(columns, kMostColumns)) {
  if (threads == 1 || size() == 0) return;
  // Several blocks for each thread let a fast one take over from a slow one. A block of few rows is bound by
  // reading its weights, and costs as much as one of four.
  const int64_t work = std::max<int64_t>(rows, 4) * columns * depth;
  const int64_t wanted = std::min(threads * kBlocksPerThread, work / kLeastBlockWork / threads * threads);
  // Each block reads all of the side that is not cut, so cut the longer one.
  const int64_t row_units = divide_up(rows, kTileRows);
  const int64_t column_units = divide_up(columns, column_unit_);
  while (size() < wanted || (size() > 1 && size() < 4 * wanted && size() % threads != 0)) {
    const bool cut_rows = row_blocks_ < row_units;
    const bool cut_columns = column_blocks_ < column_units;
    if (!cut_rows && !cut_columns) break;
    const bool taller = rows / row_blocks_ > columns / column_blocks_;
    ++(cut_rows && (taller || !cut_columns) ? row_blocks_ : column_blocks_);
  }
}

// Neighbouring blocks, which one thread takes in turn, share whichever side of the product is larger.
Range BlockGrid::rows(int64_t block) const {
  return part_of(rows_, kTileRows, row_blocks_,
                 rows_ >= columns_ ? block / column_blocks_ : block % row_blocks_);
}

Range BlockGrid::columns(int64_t block) const {
  return part_of(columns_, column_unit_, column_blocks_,
                 rows_ >= columns_ ? block % column_blocks_ : block / row_blocks_);
}

void multiply_block(const VectorKernels& kernels, const RowBlock& a, const PackedMatrix& b, Range columns,
                    const Epilogue& epilogue, float* c, int64_t c_stride) {
  BlockProduct product(kernels, b, columns, epilogue, c, c_stride);
  const auto segments = static_cast<int64_t>(a.segments.size());
  if (a.depth * segments <= (a.count <= kTileRows ? kSingleTileDepth : kSliceDepth))
    return product.add_slice(a, true);
  if (a.depth <= kSliceDepth) {
    const int64_t slices = divide_up(segments, kSliceDepth / a.depth);
    for (int64_t slice = 0; slice < slices; ++slice) {
      const Range part = part_of(segments, 1, slices, slice);
      product.add_slice({a.rows, a.count, a.segments.subspan(part.begin, part.size()), a.depth},
                        slice + 1 == slices);
    }
    return;
  }
  const int64_t slices = divide_up(a.depth, kSliceDepth);
  for (int64_t segment = 0; segment < segments; ++segment) {
    for (int64_t slice = 0; slice < slices; ++slice) {
      const Range part = part_of(a.depth, kPanelColumns, slices, slice);
      const int64_t offset = a.segments[segment] + part.begin;
      product.add_slice({a.rows, a.count, {&offset, 1}, part.size()},
                        segment + 1 == segments && slice + 1 == slices);
    }
  }
}

void multiply_rows(const VectorKernels& kernels, const float* a, int64_t a_stride, int64_t rows,
                   int64_t depth, const PackedMatrix& b, Range columns, const Epilogue& epilogue, float* c,
                   int64_t c_stride) {
  static constexpr int64_t kOneSegment[] = {0};
  const float* pointers[BlockGrid::kMostRows];
  for (int64_t top = 0; top < rows; top += BlockGrid::kMostRows) {
    const int64_t count = std::min(rows - top, BlockGrid::kMostRows);
    for (int64_t row = 0; row < count; ++row) pointers[row] = a + (top + row) * a_stride;
    multiply_block(kernels, {pointers, count, kOneSegment, depth}, b, columns, epilogue.at(top * c_stride, 0),
                   c + top * c_stride, c_stride);
  }
}

void gemm(const VectorKernels& kernels, ThreadPool& pool, const float* a, int64_t rows, const PackedMatrix& b,
          const Epilogue& epilogue, float* c) {
  const BlockGrid grid(kernels, rows, b.columns, b.depth, pool.size());
  pool.run(grid.size(), [&](int64_t block, int) {
    const Range part = grid.rows(block);
    const int64_t offset = part.begin * b.columns;
    multiply_rows(kernels, a + part.begin * b.depth, b.depth, part.size(), b.depth, b, grid.columns(block),
                  epilogue.at(offset, 0), c + offset, b.columns);
  });
}

PackedMatrix PlainMatrix::pack(const VectorKernels& kernels, Range depth, Range columns,
                               float* packed) const {
  MatrixView piece = view_;
  piece.data += depth.begin * view_.row_stride + columns.begin * view_.column_stride;
  return pack_matrix(kernels, piece, depth.size(), columns.size(), packed);
}

void gemm(const VectorKernels& kernels, ThreadPool& pool, const float* a, int64_t rows, const MatrixSource& b,
          int64_t depth, int64_t columns, const Epilogue& epilogue, float* c, float* scratch) {
  const BlockGrid grid(kernels, rows, columns, depth, pool.size());
  const int64_t slices = divide_up(depth, MatrixSource::kPieceDepth);
  pool.run(grid.size(), [&](int64_t block, int thread) {
    const Range own_rows = grid.rows(block), own_columns = grid.columns(block);
    for (int64_t slice = 0; slice < slices; ++slice) {
      const Range part = part_of(depth, kPanelColumns, slices, slice);
      for (int64_t left = own_columns.begin; left < own_columns.end; left += MatrixSource::kPieceColumns) {
        const Range strip = {left, std::min(left + MatrixSource::kPieceColumns, own_columns.end)};
        const PackedMatrix piece =
            b.pack(kernels, part, strip, scratch + thread * MatrixSource::kScratchFloats);
        const int64_t offset = own_rows.begin * columns + left;
        const Epilogue own = epilogue.at(offset, left);
        Epilogue steps = slice + 1 == slices ? own : Epilogue{};
        steps.bias = slice == 0 ? own.bias : nullptr;
        steps.residual = slice == 0 ? own.residual : c + offset;
        multiply_rows(kernels, a + own_rows.begin * depth + part.begin, depth, own_rows.size(), part.size(),
                      piece, {0, strip.size()}, steps, c + offset, columns);
      }
    }
  });
}

}  // namespace pirogue::cpu::tuned
