#pragma once

#include <optional>
#include <vector>

#include "ir/sharding/move.h"
#include "kernels/cpu/box_reduce.h"

namespace pirogue::cpu {

// Puts a local tensor together from pieces of other buffers, each copied once, straight to its place.
class Assembly {
 public:
  Assembly() = default;
  // With `filler`, the result is first filled with that scalar.
  Assembly(const std::vector<Piece>& pieces, const Shape& result_shape, DType dtype, Reduction reduction,
           std::optional<Tensor> filler = std::nullopt);
  // The result of `move` on `rank`.
  Assembly(const Move& move, DType dtype, int rank);

  // `buffers` has each holder's tensor, by rank.
  void run(const void* const* buffers, void* result, ThreadPool& pool) const;
  // The same in three steps, so that a rank can copy its own pieces while it would wait. `fill` comes first.
  void fill(void* result) const;
  void run_own_pieces(int rank, const void* source, void* result, ThreadPool& pool) const;
  void run_other_pieces(int rank, const void* const* buffers, void* result, ThreadPool& pool) const;
  // For when every piece is copied from `source`.
  void run_local(const void* source, void* result, ThreadPool& pool) const;

  // The ranks that it reads, ascending.
  const std::vector<int>& holders() const { return holders_; }
  // How much it reads from ranks other than `rank`.
  int64_t bytes_from_others(int rank) const;

 private:
  struct Part {
    std::vector<int> holders;
    BoxCopy copy;
    std::optional<BoxReduce> reduce;  // in place of the copy, with several holders
  };

  std::vector<Part> parts_;
  std::vector<int> holders_;
  std::optional<Tensor> filler_;
  int64_t result_size_ = 0;
};

}  // namespace pirogue::cpu
