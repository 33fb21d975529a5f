#include "interpreter/comm/exchange.h"

namespace pirogue {
namespace {

Piece flat_piece(Range range, int64_t count, std::vector<int> holders) {
  return {{range.size()}, std::move(holders), {count}, {range.begin}, {1}, {range.begin}};
}

// Each member reduces one chunk of the flattened tensor, and then gathers the others' chunks.
std::vector<Exchange::Round> chunked_all_reduce(const Move& move, DType dtype, int rank) {
  std::vector<Exchange::Round> rounds(2);
  rounds[1].offers_result = true;
  const std::vector<Piece> whole = move.pieces_for(rank);
  if (whole.empty()) return rounds;

  const std::vector<int>& group = whole[0].holders;
  const auto members = static_cast<int>(group.size());
  const int64_t count = element_count(whole[0].extent);
  std::vector<Piece> mine;
  std::vector<Piece> theirs;
  for (int member = 0; member < members; ++member) {
    const Range chunk = all_reduce_chunk(count, members, member);
    if (chunk.size() == 0) continue;
    if (group[member] == rank) {
      mine.push_back(flat_piece(chunk, count, group));
    } else {
      theirs.push_back(flat_piece(chunk, count, {group[member]}));
      rounds[0].readers.push_back(group[member]);
    }
  }
  if (!mine.empty()) {
    rounds[1].readers = group;
    std::erase(rounds[1].readers, rank);
  }
  rounds[0].assembly = cpu::Assembly(mine, {count}, dtype, move.from().reduction);
  rounds[1].assembly = cpu::Assembly(theirs, {count}, dtype, move.from().reduction);
  return rounds;
}

}  // namespace

Exchange::Exchange(const Move& move, DType dtype, int rank) {
  // Two ranks move the same bytes by reading each other whole, and wait only once.
  if (move.is_all_reduce() && shard_count(*move.from().mesh, move.reduced_axes()) > 2) {
    rounds = chunked_all_reduce(move, dtype, rank);
  } else {
    rounds.push_back({cpu::Assembly(move, dtype, rank), move.readers_of(rank)});
  }
  for (Round& round : rounds) round.bytes_received = round.assembly.bytes_from_others(rank);
}

}  // namespace pirogue
