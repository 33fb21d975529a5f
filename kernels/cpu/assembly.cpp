#include "kernels/cpu/assembly.h"

#include <algorithm>

#include "kernels/common/box_moves.h"

namespace pirogue::cpu {

Assembly::Assembly(const std::vector<Piece>& pieces, const Shape& result_shape, DType dtype,
                   Reduction reduction, std::optional<Tensor> filler)
    : filler_(std::move(filler)), result_size_(element_count(result_shape)) {
  for (const Piece& piece : pieces) {
    const BoxMove box = piece_move(piece, result_shape);
    Part part{piece.holders, BoxCopy(box.shape, box.from, box.to, byte_size(dtype))};
    if (piece.holders.size() > 1) part.reduce.emplace(box.shape, box.from, box.to, dtype, reduction);
    parts_.push_back(std::move(part));
    holders_.insert(holders_.end(), piece.holders.begin(), piece.holders.end());
  }
  std::sort(holders_.begin(), holders_.end());
  holders_.erase(std::unique(holders_.begin(), holders_.end()), holders_.end());
}

Assembly::Assembly(const Move& move, DType dtype, int rank)
    : Assembly(move.pieces_for(rank), local_shape(move.shape(), move.to(), rank).value_or(Shape{0}), dtype,
               move.from().reduction,
               move.adds_partial() ? std::optional(identity_of(move.to().sharding.reduction, dtype))
                                   : std::nullopt) {}

void Assembly::fill(void* result) const {
  if (filler_) fill_elements(result, filler_->data(), filler_->byte_size(), result_size_);
}

void Assembly::run(const void* const* buffers, void* result, ThreadPool& pool) const {
  constexpr int kNoRank = -1;
  fill(result);
  run_other_pieces(kNoRank, buffers, result, pool);
}

void Assembly::run_own_pieces(int rank, const void* source, void* result, ThreadPool& pool) const {
  for (const Part& part : parts_) {
    if (!part.reduce && part.holders[0] == rank) part.copy.run(source, result, pool);
  }
}

void Assembly::run_other_pieces(int rank, const void* const* buffers, void* result, ThreadPool& pool) const {
  for (const Part& part : parts_) {
    if (part.reduce) {
      part.reduce->run(buffers, part.holders, result, pool);
    } else if (part.holders[0] != rank) {
      part.copy.run(buffers[part.holders[0]], result, pool);
    }
  }
}

void Assembly::run_local(const void* source, void* result, ThreadPool& pool) const {
  fill(result);
  for (const Part& part : parts_) part.copy.run(source, result, pool);
}

int64_t Assembly::bytes_from_others(int rank) const {
  int64_t bytes = 0;
  for (const Part& part : parts_) {
    for (const int holder : part.holders) bytes += holder == rank ? 0 : part.copy.bytes();
  }
  return bytes;
}

}  // namespace pirogue::cpu
