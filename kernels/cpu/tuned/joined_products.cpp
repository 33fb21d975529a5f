#include "kernels/cpu/tuned/joined_products.h"

#include <numeric>

namespace pirogue::cpu::tuned {
namespace {

// A whole number of tiles for any instruction set, and few enough to keep their rows in the second-level
// cache.
constexpr int64_t kTaskColumnUnit = 32;
constexpr int64_t kTaskRows = 64;
constexpr int64_t kTasksPerThread = 4;
constexpr int64_t kLeastTaskWork = 1 << 16;
// With more rows, it pays to widen a weight once for all of them.
constexpr int64_t kMostRowsInRegisters = 24;

class WidenedMatrix final : public MatrixSource {
 public:
  WidenedMatrix(const NarrowLayout& layout, const void* weights)
      : layout_(layout), weights_(static_cast<const uint8_t*>(weights)) {}

  PackedMatrix pack(const VectorKernels& kernels, Range depth, Range columns, float* packed) const override {
    for (int64_t column = columns.begin; column < columns.end; column += kPanelColumns) {
      kernels.widen_panel(weights_ + column / kPanelColumns * layout_.panel_bytes(), layout_, depth,
                          packed + (column - columns.begin) * depth.size());
    }
    return {packed, depth.size(), columns.size()};
  }

 private:
  NarrowLayout layout_;
  const uint8_t* weights_;
};

}  // namespace

JoinedProducts::JoinedProducts(int64_t rows, int64_t depth, std::vector<int64_t> columns,
                               std::optional<NarrowLayout> narrow, bool gated, int threads)
    : rows_(rows),
      depth_(depth),
      columns_(std::move(columns)),
      narrow_(narrow),
      gated_(gated),
      threads_(threads) {
  // The parts' columns are shared out as one list, so that the threads get equal work.
  std::vector<int64_t> starts = {0};
  for (size_t part = 0; part < (gated ? 1 : columns_.size()); ++part)
    starts.push_back(starts.back() + round_up(columns_[part], kTaskColumnUnit));
  const int64_t all = starts.back(), row_blocks = divide_up(rows, kTaskRows);
  const int64_t each = std::clamp<int64_t>(
      std::max<int64_t>(rows, 4) * all * depth / kLeastTaskWork / threads, 0, kTasksPerThread);
  const int64_t shares = threads == 1 || each == 0 ? 1 : threads * each;
  for (int64_t share = 0; share < shares; ++share) {
    const Range own = part_of(all, kTaskColumnUnit, shares, share);
    for (size_t part = 0; part + 1 < starts.size(); ++part) {
      const Range taken = {std::max<int64_t>(own.begin - starts[part], 0),
                           std::min(own.end - starts[part], columns_[part])};
      for (int64_t block = 0; block < row_blocks && taken.size() > 0; ++block)
        tasks_.push_back({part, part_of(rows, 8, row_blocks, block), taken});
    }
  }
}

bool JoinedProducts::widens_in_cache() const {
  return narrow_ && !is_quantized() && rows_ > kMostRowsInRegisters && columns_.size() == 1;
}

int64_t JoinedProducts::rounded_row_bytes() const {
  if (!is_quantized()) return 0;
  return narrow_->blocks() * static_cast<int64_t>(has_zero_points(narrow_->format)
                                                      ? sizeof(RoundedBlock<int8_t>)
                                                      : sizeof(RoundedBlock<int16_t>));
}

size_t JoinedProducts::scratch_bytes() const {
  if (widens_in_cache()) return threads_ * MatrixSource::kScratchFloats * sizeof(float);
  return rows_ * (rounded_row_bytes() + (gated_ ? columns_[1] * sizeof(float) : 0));
}

void JoinedProducts::multiply(const VectorKernels& kernels, const void* x, const Part& part,
                              const Task& task) const {
  const int64_t stride = columns_[task.part], top = task.rows.begin * stride;
  if (!narrow_) {
    return multiply_rows(kernels, static_cast<const float*>(x) + task.rows.begin * depth_, depth_,
                         task.rows.size(), depth_, {static_cast<const float*>(part.weights), depth_, stride},
                         task.columns, part.epilogue.at(top, 0), part.out + top, stride);
  }
  NarrowStrip strip{*narrow_,
                    static_cast<const uint8_t*>(part.weights),
                    x,
                    task.rows,
                    task.columns,
                    part.epilogue.bias,
                    part.epilogue.residual,
                    part.out};
  strip.layout.columns = stride;
  kernels.multiply_narrow(strip);
  if (part.epilogue.activation.kind == Activation::Kind::kNone && part.epilogue.scale == nullptr) return;
  float* sums = part.out + top + task.columns.begin;
  kernels.activate(sums, sums, task.rows.size(), task.columns.size(), stride,
                   part.epilogue.at(0, task.columns.begin));
}

void JoinedProducts::run(const VectorKernels& kernels, ThreadPool& pool, const float* x,
                         std::span<const Part> parts, void* scratch) const {
  if (widens_in_cache()) {
    return gemm(kernels, pool, x, rows_, WidenedMatrix(*narrow_, parts[0].weights), depth_, columns_[0],
                parts[0].epilogue, parts[0].out, static_cast<float*>(scratch));
  }
  auto* rounded = static_cast<std::byte*>(scratch);
  if (is_quantized()) {
    pool.run_ranges(rows_, divide_up(8192, depth_), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row)
        kernels.round_for_blocks(x + row * depth_, *narrow_, rounded + row * rounded_row_bytes());
    });
  }
  const void* left = is_quantized() ? static_cast<const void*>(rounded) : x;
  pool.run(std::ssize(tasks_), [&](int64_t index, int) {
    const Task& task = tasks_[index];
    multiply(kernels, left, parts[task.part], task);
    if (!gated_) return;
    const Part second{parts[1].weights, parts[1].epilogue,
                      reinterpret_cast<float*>(rounded + rows_ * rounded_row_bytes())};
    multiply(kernels, left, second, task);
    for (int64_t row = task.rows.begin; row < task.rows.end; ++row) {
      const int64_t at = row * columns_[0] + task.columns.begin;
      kernels.binary(BinaryOp::kMultiply, {parts[0].out + at}, {second.out + at}, 1, task.columns.size(),
                     parts[0].out + at);
    }
  });
}

}  // namespace pirogue::cpu::tuned
