// The moves that one of NCCL's collectives can do: those with even shards, and a reduction that it has.

#include <algorithm>
#include <map>

#include "interpreter/cuda/site_exchange.h"

namespace pirogue::cuda {
namespace {

using Address = SiteExchange::Address;
using Collective = SiteExchange::Collective;

constexpr Address kOperand{Address::In::Operand};
constexpr Address kResult{Address::In::Result};

struct Arithmetic {
  ncclDataType_t type;
  ncclRedOp_t reduction;
  int64_t numbers = 1;  // in an element
};

std::optional<ncclDataType_t> nccl_type(DType dtype) {
  static const std::map<DType, ncclDataType_t> kTypes = {
      {DType::F32, ncclFloat32},   {DType::F64, ncclFloat64}, {DType::F16, ncclFloat16},
      {DType::BF16, ncclBfloat16}, {DType::I64, ncclInt64},   {DType::I32, ncclInt32},
      {DType::I8, ncclInt8},       {DType::U8, ncclUint8}};
  return kTypes.contains(dtype) ? std::optional(kTypes.at(dtype)) : std::nullopt;
}

std::optional<Arithmetic> arithmetic_for(DType dtype, Reduction reduction) {
  if (dtype == DType::Bool && reduction == Reduction::And) return Arithmetic{ncclUint8, ncclMin};
  if (dtype == DType::Bool && reduction == Reduction::Or) return Arithmetic{ncclUint8, ncclMax};
  if (is_complex(dtype) && reduction == Reduction::Sum)
    return Arithmetic{dtype == DType::C64 ? ncclFloat32 : ncclFloat64, ncclSum, 2};
  const std::optional<ncclDataType_t> type = nccl_type(dtype);
  if (type && reduction == Reduction::Sum) return Arithmetic{*type, ncclSum};
  if (type && reduction == Reduction::Prod) return Arithmetic{*type, ncclProd};
  // NCCL's largest and smallest floats may pass over a NaN, which must win.
  if (type && is_integer(dtype) && reduction == Reduction::Max) return Arithmetic{*type, ncclMax};
  if (type && is_integer(dtype) && reduction == Reduction::Min) return Arithmetic{*type, ncclMin};
  return std::nullopt;
}

// The sets of ranks that differ only along the axes that data moves on.
Groups groups_of(const Move& move) {
  const Mesh& mesh = *move.from().mesh;
  const Axes moving = move.moving_axes();
  std::map<Coordinates, std::vector<int>> by_place;
  for (int position = 0; position < mesh.size(); ++position) {
    Coordinates place = coordinates_at(mesh, position);
    for (const int axis : moving) place[axis] = 0;
    by_place[place].push_back(mesh.ranks()[position]);
  }
  Groups groups;
  for (auto& [place, ranks] : by_place) {
    std::sort(ranks.begin(), ranks.end());
    groups.push_back(std::move(ranks));
  }
  std::sort(groups.begin(), groups.end());
  return groups;
}

std::vector<int> broadcast_group(const Move& move) {
  std::vector<int> ranks = move.to().sharding.mesh->ranks();
  const int root = move.from().mesh->ranks()[0];
  if (move.to().sharding.mesh->position_of(root) < 0) ranks.push_back(root);
  std::sort(ranks.begin(), ranks.end());
  return ranks;
}

class CollectiveFinder {
 public:
  CollectiveFinder(const Move& move, DType dtype, int rank, const std::vector<int>& group,
                   SiteExchange& on_site)
      : move_(move),
        element_bytes_(static_cast<int64_t>(byte_size(dtype))),
        rank_(rank),
        group_(group),
        on_site_(on_site) {}

  bool all_reduce(const Arithmetic& arithmetic) {
    const int64_t count = element_count(*local_shape(move_.shape(), move_.to(), rank_)) * arithmetic.numbers;
    return add(
        {Collective::Kind::AllReduce, kOperand, kResult, count, arithmetic.type, arithmetic.reduction});
  }

  bool broadcast() {
    const int root = move_.from().mesh->ranks()[0];
    const bool wants = move_.to().sharding.mesh->position_of(rank_) >= 0;
    return add({.kind = Collective::Kind::Broadcast,
                .from = rank_ == root ? kOperand : kResult,
                .to = wants ? kResult : kOperand,
                .count = element_count(move_.shape()) * element_bytes_,
                .root = static_cast<int>(std::find(group_.begin(), group_.end(), root) - group_.begin())});
  }

  // Every member wants the same pieces, so all find them even or none does.
  bool all_gather() {
    std::vector<Piece> pieces = move_.pieces_for(rank_);
    if (!are_even(pieces)) return false;
    std::sort(pieces.begin(), pieces.end(),
              [](const Piece& a, const Piece& b) { return a.holders < b.holders; });
    const Shape shape = *local_shape(move_.shape(), move_.to(), rank_);
    std::vector<BoxSide> sides;
    for (const Piece& piece : pieces) sides.push_back(piece_move(piece, shape).to);
    const Piece& piece = pieces[0];
    const int64_t count = element_count(piece.extent);
    const Address to =
        in_order(piece, sides) ? kResult : on_site_.reserve(element_count(shape) * element_bytes_);
    for (size_t member = 0; to.buffer == Address::In::Scratch && member < sides.size(); ++member)
      round_.copies.push_back(
          {to, kResult, BoxCopy(piece.extent, slot(piece, member), sides[member], element_bytes_)});
    return add({Collective::Kind::AllGather, kOperand, to, count * element_bytes_});
  }

  bool reduce_scatter(const Arithmetic& arithmetic) {
    std::vector<Piece> pieces;
    std::vector<BoxSide> sides;
    for (const int member : group_) {
      const std::vector<Piece> wanted = move_.pieces_for(member);
      if (wanted.size() != 1) return false;
      pieces.push_back(wanted[0]);
      sides.push_back(piece_move(wanted[0], wanted[0].extent).from);
    }
    if (!are_even(pieces)) return false;
    const Piece& piece = pieces[0];
    const int64_t count = element_count(piece.extent);
    const Address from =
        in_order(piece, sides) ? kOperand : on_site_.reserve(count * std::ssize(group_) * element_bytes_);
    for (size_t member = 0; from.buffer == Address::In::Scratch && member < sides.size(); ++member)
      round_.packs.push_back(
          {kOperand, from, BoxCopy(piece.extent, sides[member], slot(piece, member), element_bytes_)});
    return add({Collective::Kind::ReduceScatter, from, kResult, count * arithmetic.numbers, arithmetic.type,
                arithmetic.reduction});
  }

 private:
  bool are_even(const std::vector<Piece>& pieces) const {
    const auto is_like_first = [&](const Piece& piece) { return piece.extent == pieces[0].extent; };
    return pieces.size() == group_.size() && std::all_of(pieces.begin(), pieces.end(), is_like_first);
  }

  // Where NCCL has a member's piece.
  static BoxSide slot(const Piece& piece, size_t member) {
    return {static_cast<int64_t>(member) * element_count(piece.extent), strides_of(piece.extent)};
  }

  static bool in_order(const Piece& piece, const std::vector<BoxSide>& sides) {
    for (size_t member = 0; member < sides.size(); ++member) {
      if (!is_unbroken(piece, sides[member]) || sides[member].offset != slot(piece, member).offset)
        return false;
    }
    return true;
  }

  bool add(const Collective& collective) {
    if (collective.count > 0) round_.collective = collective;
    on_site_.rounds = {std::move(round_)};
    return true;
  }

  const Move& move_;
  int64_t element_bytes_;
  int rank_;
  const std::vector<int>& group_;
  SiteExchange& on_site_;
  SiteExchange::Round round_;
};

}  // namespace

bool collective_for(const Move& move, DType dtype, int rank, SiteExchange& on_site) {
  const std::string_view kind = move.kind();
  const std::optional<Arithmetic> arithmetic = arithmetic_for(dtype, move.from().reduction);
  const bool reduces = (kind == "all_reduce" || kind == "reduce_scatter") && arithmetic;
  if (!reduces && kind != "all_gather" && kind != "broadcast") return false;
  on_site.groups = kind == "broadcast" ? Groups{broadcast_group(move)} : groups_of(move);
  // NCCL rounds a 16-bit total after each rank's term. With two ranks that is once, as in our own kernel.
  if (reduces && is_half(dtype) && on_site.groups[0].size() > 2) {
    on_site.groups.clear();
    return false;
  }
  for (const std::vector<int>& group : on_site.groups) {
    if (!std::binary_search(group.begin(), group.end(), rank)) continue;
    CollectiveFinder finder(move, dtype, rank, group, on_site);
    if (kind == "all_reduce") return finder.all_reduce(*arithmetic);
    if (kind == "reduce_scatter") return finder.reduce_scatter(*arithmetic);
    return kind == "all_gather" ? finder.all_gather() : finder.broadcast();
  }
  on_site.rounds.resize(1);
  return true;
}

}  // namespace pirogue::cuda
