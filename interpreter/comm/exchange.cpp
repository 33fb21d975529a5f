#include "interpreter/comm/exchange.h"

#include "ir/op_def.h"

namespace pirogue {
namespace {

Piece flat_piece(Range range, int64_t count, std::vector<int> holders) {
  return {{range.size()}, std::move(holders), {count}, {range.begin}, {1}, {range.begin}};
}

Move move_of(const Op& op) {
  if (!op.def->has(kRoutesRows)) return Move::from_attrs(op.attrs, op.attrs.dtype("dtype"));
  const Sharding whole = Sharding::replicated(op.attrs.sharding("from").mesh, 1);
  return {{0}, whole, {whole}};
}

}  // namespace

Exchange::Exchange(Move planned, DType dtype, int rank, std::string name, Location location)
    : move(std::move(planned)), dtype(dtype), name(std::move(name)), location(std::move(location)) {
  // Two ranks move the same bytes by reading each other whole, and wait only once.
  if (move.is_all_reduce() && shard_count(*move.from().mesh, move.reduced_axes()) > 2) {
    rounds.resize(2);
    for (size_t round = 0; round < 2; ++round)
      rounds[round].assembly = {pieces(round, rank), result_shape(rank), dtype, move.from().reduction};
    // Each round's readers are the ranks that the other round reads.
    rounds[0].readers = rounds[1].assembly.holders();
    rounds[1].readers = rounds[0].assembly.holders();
    std::erase(rounds[1].readers, rank);
    rounds[1].offers_result = true;
  } else {
    rounds.push_back({cpu::Assembly(move, dtype, rank), move.readers_of(rank)});
  }
  for (Round& round : rounds) round.bytes_received = round.assembly.bytes_from_others(rank);
}

Exchange::Exchange(const Op& op, int rank)
    : Exchange(move_of(op), op.attrs.dtype("dtype"), rank, op.name, op.location) {}

std::vector<Piece> Exchange::pieces(size_t round, int taker) const {
  std::vector<Piece> whole = move.pieces_for(taker);
  if (rounds.size() == 1 || whole.empty()) return whole;

  const std::vector<int>& group = whole[0].holders;
  const auto members = static_cast<int>(group.size());
  const int64_t count = element_count(whole[0].extent);
  std::vector<Piece> chunks;
  for (int member = 0; member < members; ++member) {
    const Range chunk = all_reduce_chunk(count, members, member);
    if (chunk.size() == 0 || (group[member] == taker) != (round == 0)) continue;
    chunks.push_back(flat_piece(chunk, count, round == 0 ? group : std::vector{group[member]}));
  }
  return chunks;
}

Shape Exchange::result_shape(int taker) const {
  const Shape shape = local_shape(move.shape(), move.to(), taker).value_or(Shape{0});
  return rounds.size() == 1 ? shape : Shape{element_count(shape)};
}

}  // namespace pirogue
