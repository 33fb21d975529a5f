#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernels/cpu/tuned/gemm.h"

namespace pirogue::cpu::tuned {

// The products of one [rows, depth] matrix with one or more packed ones, of f32 or of one narrow format. The
// threads meet once for them all.
class JoinedProducts {
 public:
  struct Part {
    const void* weights;
    Epilogue epilogue;
    float* out;
  };

  // `narrow` gives all but the columns of each layout. If `gated`, the first part's results are multiplied by
  // the second's, which has no `out`.
  JoinedProducts(int64_t rows, int64_t depth, std::vector<int64_t> columns,
                 std::optional<NarrowLayout> narrow, bool gated, int threads);

  size_t scratch_bytes() const;
  void run(const VectorKernels& kernels, ThreadPool& pool, const float* x, std::span<const Part> parts,
           void* scratch) const;

 private:
  struct Task {
    size_t part;
    Range rows;
    Range columns;
  };

  bool is_quantized() const { return narrow_ && pirogue::is_quantized(narrow_->format); }
  bool widens_in_cache() const;
  int64_t rounded_row_bytes() const;
  void multiply(const VectorKernels& kernels, const void* x, const Part& part, const Task& task) const;

  int64_t rows_;
  int64_t depth_;
  std::vector<int64_t> columns_;
  std::optional<NarrowLayout> narrow_;
  bool gated_;
  int threads_;
  std::vector<Task> tasks_;
};

}  // namespace pirogue::cpu::tuned
