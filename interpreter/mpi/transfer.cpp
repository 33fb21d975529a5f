#include "interpreter/mpi/transfer.h"

#include <algorithm>
#include <map>

#include "kernels/common/box_moves.h"

namespace pirogue::mpi {
namespace {

using Buffer = Transfer::Buffer;
using Kind = Transfer::Kind;
using Place = Transfer::Place;

bool is_held_by(const Piece& piece, int rank) {
  return std::find(piece.holders.begin(), piece.holders.end(), rank) != piece.holders.end();
}

// Every rank comes to the same answer. The first rank of a mesh holds its largest shard.
Kind kind_of(const Exchange& exchange, size_t round, int64_t largest_message) {
  const Move& move = exchange.move;
  const Mesh& mesh = *move.from().mesh;
  const int64_t largest_shard = element_count(shape_of(*box_of(move.shape(), move.from(), mesh.ranks()[0]))) *
                                static_cast<int64_t>(byte_size(exchange.dtype));
  if (largest_shard > largest_message / shard_count(mesh, move.moving_axes())) return Kind::PointToPoint;
  const std::string_view name = move.kind();
  if (name == "broadcast") return Kind::Broadcast;
  if (name == "all_gather" || (name == "all_reduce" && round == 1)) return Kind::AllGather;
  if (name == "all_to_all" || name == "reduce_scatter" || name == "all_reduce") return Kind::AllToAll;
  return Kind::PointToPoint;
}

// The ranks that differ from `rank` only along the axes that data moves on; none if it takes no part.
std::vector<int> group_of(const Move& move, Kind kind, int rank) {
  const Mesh& mesh = *move.from().mesh;
  if (kind == Kind::Broadcast) {
    std::vector<int> group = move.to().sharding.mesh->ranks();
    std::erase(group, mesh.ranks()[0]);
    group.insert(group.begin(), mesh.ranks()[0]);
    return std::find(group.begin(), group.end(), rank) != group.end() ? group : std::vector<int>();
  }
  if (kind == Kind::PointToPoint || mesh.position_of(rank) < 0) return {};
  const Axes axes = move.moving_axes();
  Coordinates place = coordinates_at(mesh, mesh.position_of(rank));
  std::vector<int> group(shard_count(mesh, axes));
  for (size_t member = 0; member < group.size(); ++member) {
    auto rest = static_cast<int>(member);
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
      place[*axis] = rest % mesh.axes()[*axis].size;
      rest /= mesh.axes()[*axis].size;
    }
    group[member] = rank_at(mesh, place);
  }
  return group;
}

class TransferBuilder {
 public:
  TransferBuilder(const Exchange& exchange, size_t round, int rank, Transfer& transfer)
      : exchange_(exchange),
        round_(round),
        rank_(rank),
        transfer_(transfer),
        element_bytes_(static_cast<int64_t>(byte_size(exchange.dtype))),
        result_shape_(exchange.result_shape(rank)),
        is_collective_(transfer.kind != Kind::PointToPoint) {}

  // A message holds the pieces that its reader takes from this rank, in the reader's order.
  void add_sends() {
    std::vector<int> readers = exchange_.rounds[round_].readers;
    const bool all_read_the_same = transfer_.kind == Kind::AllGather || transfer_.kind == Kind::Broadcast;
    if (all_read_the_same && readers.size() > 1) readers.resize(1);
    std::vector<std::vector<Piece>> wanted;
    for (const int reader : readers) {
      wanted.push_back(exchange_.pieces(round_, reader));
      std::erase_if(wanted.back(), [&](const Piece& piece) { return !is_held_by(piece, rank_); });
    }
    const auto is_direct = [](const std::vector<Piece>& pieces) {
      return pieces.size() == 1 && is_unbroken(pieces[0], holder_side(pieces[0]));
    };
    const bool stages_all = is_collective_ && !std::all_of(wanted.begin(), wanted.end(), is_direct);
    for (size_t i = 0; i < readers.size(); ++i) {
      Transfer::Message message{readers[i], {Buffer::Staging, transfer_.staging_bytes}};
      for (const Piece& piece : wanted[i]) message.bytes += bytes_of(piece);
      if (!stages_all && is_direct(wanted[i])) {
        message.place = offered_place(wanted[i][0]);
      } else {
        for (const Piece& piece : wanted[i]) pack(piece);
      }
      transfer_.sends.push_back(message);
    }
  }

  void add_receives() {
    std::vector<Piece> own;
    std::vector<Piece> awaited;
    for (Piece& piece : exchange_.pieces(round_, rank_)) {
      const bool is_own = piece.holders == std::vector{rank_} && transfer_.kind != Kind::AllGather;
      (is_own ? own : awaited).push_back(std::move(piece));
    }
    const Reduction reduction = exchange_.move.from().reduction;
    std::optional<Tensor> filler;
    if (exchange_.move.adds_partial())
      filler = identity_of(exchange_.move.to().sharding.reduction, exchange_.dtype);
    transfer_.own_part = {own, result_shape_, exchange_.dtype, reduction, filler};
    transfer_.unpack = {place_messages(awaited, !filler), result_shape_, exchange_.dtype, reduction};
    // The second half of an all-reduce gathers in place.
    if (transfer_.offered == Buffer::Result && is_collective_ && !transfer_.sends.empty())
      transfer_.receives.push_back({rank_, transfer_.sends[0].place, transfer_.sends[0].bytes});
  }

 private:
  int64_t bytes_of(const Piece& piece) const { return element_count(piece.extent) * element_bytes_; }
  BoxSide result_side(const Piece& piece) const { return piece_move(piece, result_shape_).to; }
  Place offered_place(const Piece& piece) const {
    return {transfer_.offered, holder_side(piece).offset * element_bytes_};
  }

  Place stage(int64_t bytes) {
    transfer_.staging_bytes += bytes;
    return {Buffer::Staging, transfer_.staging_bytes - bytes};
  }

  Place pack(const Piece& piece) {
    const Place place = stage(bytes_of(piece));
    transfer_.packs.emplace_back(piece.extent, holder_side(piece),
                                 BoxSide{place.offset / element_bytes_, strides_of(piece.extent)},
                                 element_bytes_);
    return place;
  }

  // Gives each holder's message a place, and returns the pieces that then remain to be copied or reduced.
  std::vector<Piece> place_messages(const std::vector<Piece>& pieces, bool may_write_result) {
    std::map<int, std::vector<const Piece*>> by_holder;
    for (const Piece& piece : pieces) {
      for (const int holder : piece.holders) by_holder[holder].push_back(&piece);
    }
    const bool receives_own = transfer_.kind == Kind::AllGather;
    if (!receives_own) by_holder.erase(rank_);
    const auto is_direct = [&](const auto& entry) {
      const Piece& piece = *entry.second[0];
      return may_write_result && entry.second.size() == 1 && piece.holders.size() == 1 &&
             is_unbroken(piece, result_side(piece));
    };
    const bool stages_all = is_collective_ && !std::all_of(by_holder.begin(), by_holder.end(), is_direct);

    std::map<int, Place> unread;  // by holder, of the staged messages
    for (const auto& entry : by_holder) {
      Transfer::Message message{entry.first};
      for (const Piece* piece : entry.second) message.bytes += bytes_of(*piece);
      if (!stages_all && is_direct(entry)) {
        message.place = {Buffer::Result, result_side(*entry.second[0]).offset * element_bytes_};
      } else {
        message.place = unread[entry.first] = stage(message.bytes);
      }
      transfer_.receives.push_back(message);
    }

    std::vector<Piece> remaining;
    for (const Piece& piece : pieces) {
      if (piece.holders.size() == 1 && !unread.contains(piece.holders[0])) continue;
      const size_t dims = piece.extent.size();
      Piece packed{piece.extent, {}, piece.extent, Shape(dims, 0), Shape(dims, 1), piece.start};
      for (const int holder : piece.holders) {
        packed.holders.push_back(static_cast<int>(transfer_.sources.size()));
        if (holder == rank_ && !receives_own) {
          // The terms of a reduction must all be laid out alike.
          const bool is_packed = is_unbroken(piece, holder_side(piece));
          transfer_.sources.push_back(is_packed ? offered_place(piece) : pack(piece));
        } else {
          transfer_.sources.push_back(unread.at(holder));
          unread.at(holder).offset += bytes_of(piece);
        }
      }
      remaining.push_back(std::move(packed));
    }
    return remaining;
  }

  const Exchange& exchange_;
  size_t round_;
  int rank_;
  Transfer& transfer_;
  int64_t element_bytes_;
  Shape result_shape_;
  bool is_collective_;
};

}  // namespace

Transfer::Transfer(const Exchange& exchange, size_t round, int rank, int64_t largest_message)
    : kind(kind_of(exchange, round, largest_message)),
      group(group_of(exchange.move, kind, rank)),
      offered(exchange.rounds[round].offers_result ? Buffer::Result : Buffer::Operand) {
  // Between two ranks a collective is one message each way, and MPI's would only add a copy and a schedule.
  if (group.size() <= 2) kind = Kind::PointToPoint;
  TransferBuilder builder(exchange, round, rank, *this);
  builder.add_sends();
  builder.add_receives();
}

}  // namespace pirogue::mpi
