#include "kernels/cpu/tuned/streaming.h"

#include <algorithm>
#include <numeric>

namespace pirogue::cpu::tuned {
namespace {

// Fewer floats than this take less time than waking another thread.
constexpr int64_t kGrain = 8192;

template <class Task>
void for_row_ranges(ThreadPool& pool, int64_t rows, int64_t columns, const Task& task) {
  if (columns > 0) pool.run_ranges(rows, divide_up(kGrain, columns), task);
}

}  // namespace

void activate(const VectorKernels& kernels, ThreadPool& pool, const float* x, int64_t rows, int64_t columns,
              const Epilogue& epilogue, float* y) {
  for_row_ranges(pool, rows, columns, [&](int64_t begin, int64_t end) {
    kernels.activate(x + begin * columns, y + begin * columns, end - begin, columns, columns, epilogue);
  });
}

void layer_norm(const VectorKernels& kernels, ThreadPool& pool, const float* x, int64_t rows, int64_t columns,
                const float* scale, const float* bias, float epsilon, float* y, float* means,
                float* variances) {
  for_row_ranges(pool, rows, columns, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const Moments moments =
          kernels.layer_norm(x + row * columns, scale, bias, epsilon, columns, y + row * columns);
      means[row] = moments.mean;
      variances[row] = moments.variance;
    }
  });
}

void concat(const VectorKernels& kernels, ThreadPool& pool, const void* const* parts,
            std::span<const int64_t> widths, int64_t rows, float* y) {
  const int64_t columns = std::accumulate(widths.begin(), widths.end(), int64_t{0});
  for_row_ranges(pool, rows, columns, [&](int64_t begin, int64_t end) {
    // A few rows at a time, so that the parts of a cache line meet in the first cache.
    const int64_t block = divide_up(2048, columns);
    for (int64_t top = begin; top < end; top += block) {
      float* to = y + top * columns;
      for (size_t part = 0; part < widths.size(); to += widths[part++]) {
        kernels.copy_rows(static_cast<const float*>(parts[part]) + top * widths[part],
                          std::min(block, end - top), widths[part], to, columns);
      }
    }
  });
}

void transpose(const VectorKernels& kernels, ThreadPool& pool, const float* x, int64_t batch, int64_t rows,
               int64_t columns, float* y) {
  if (rows * columns == 0) return;
  // Blocks of about 4096 floats, as square as the matrix allows, keep both sides in the first cache.
  const int64_t height = std::min(rows, round_up(4096 / std::min<int64_t>(columns, 64), 16));
  const int64_t width = std::min(columns, round_up(4096 / std::min<int64_t>(rows, 64), 16));
  const int64_t across = divide_up(columns, width);
  const int64_t blocks = divide_up(rows, height) * across;
  for_row_ranges(pool, batch * blocks, height * width, [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      const int64_t matrix = block / blocks * rows * columns;
      const int64_t top = block % blocks / across * height;
      const int64_t left = block % across * width;
      kernels.transpose(x + matrix + top * columns + left, columns, std::min(height, rows - top),
                        std::min(width, columns - left), y + matrix + left * rows + top, rows);
    }
  });
}

BroadcastBinary::BroadcastBinary(BinaryOp op, std::span<const int64_t> a_shape,
                                 std::span<const int64_t> b_shape)
    : op_(op) {
  const auto size_from_end = [](std::span<const int64_t> shape, size_t index) {
    return index < shape.size() ? shape[shape.size() - 1 - index] : 1;
  };
  int64_t a_count = 1;
  int64_t b_count = 1;
  for (size_t index = 0; index < std::max(a_shape.size(), b_shape.size()); ++index) {
    const int64_t a_size = size_from_end(a_shape, index);
    const int64_t b_size = size_from_end(b_shape, index);
    const Dim dim{a_size == 1 ? b_size : a_size, a_size == 1 ? 0 : a_count, b_size == 1 ? 0 : b_count};
    a_count *= a_size;
    b_count *= b_size;
    count_ *= dim.size;
    if (dim.size == 1) continue;
    if (!dims_.empty() && dim.a_stride == dims_.back().a_stride * dims_.back().size &&
        dim.b_stride == dims_.back().b_stride * dims_.back().size) {
      dims_.back().size *= dim.size;
    } else {
      dims_.push_back(dim);
    }
  }
  while (dims_.size() < 2) dims_.push_back({1, 0, 0});
}

void BroadcastBinary::run(const VectorKernels& kernels, ThreadPool& pool, const float* a, const float* b,
                          float* out) const {
  const Dim& inner = dims_[0];
  const Dim& outer = dims_[1];
  // One small matrix costs less than the divisions below.
  if (dims_.size() == 2 && count_ > 0 && count_ < 2 * kGrain) {
    return kernels.binary(op_, {a, outer.a_stride, inner.a_stride}, {b, outer.b_stride, inner.b_stride},
                          outer.size, inner.size, out);
  }
  pool.run_ranges(count_, kGrain, [&](int64_t at, int64_t end) {
    while (at < end) {
      MatrixView left{a, outer.a_stride, inner.a_stride};
      MatrixView right{b, outer.b_stride, inner.b_stride};
      int64_t rest = at;
      for (const Dim& dim : dims_) {
        left.data += rest % dim.size * dim.a_stride;
        right.data += rest % dim.size * dim.b_stride;
        rest /= dim.size;
      }
      // Whole rows up to the end of their matrix, or else what the range holds of one row.
      const int64_t columns = std::min(inner.size - at % inner.size, end - at);
      const int64_t rows = columns < inner.size
                               ? 1
                               : std::min(outer.size - at / inner.size % outer.size, (end - at) / inner.size);
      kernels.binary(op_, left, right, rows, columns, out + at);
      at += rows * columns;
    }
  });
}

}  // namespace pirogue::cpu::tuned
