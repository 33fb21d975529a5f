// Moves between ranks: as the global program states them, and as each rank's program runs them.

#include "ir/gradients/gradients.h"
#include "ir/ops/channels_last.h"
#include "ir/ops/support.h"
#include "ir/sharding/move.h"

namespace pirogue {
namespace {

Types same_as_operand(const Signature& op) { return {op.operand(0)}; }

// A shard that only gains a halo.
std::vector<Nest> halo_nests(const Signature& op, int rank) {
  if (!op.has(0) || op.attrs.ints("windows").empty()) return {};
  const Move move = Move::from_attrs(op.attrs, op.result().dtype);
  if (move.adds_partial() || !move.reduced_axes().empty()) return {};
  std::vector<Nest> nests;
  for (const Piece& piece : move.pieces_for(rank)) {
    if (piece.holders != std::vector{rank} || piece.extent != op.operand(0).shape ||
        piece.holder_step != Shape(op.result().rank(), 1))
      continue;
    if (const auto offset = unbroken_offset(op.operand(0), piece.start, op.result()))
      nests.push_back({0, *offset});
  }
  return nests;
}

OpDef exchange(std::string name, const std::string& summary) {
  return {
      .name = std::move(name),
      .summary = summary +
                 " Only in a rank's program; `shape`, `from` and `to` describe the global tensor. `image` "
                 "says that it lies among NCHW convolutions.",
      .operands = {"x?"},
      .attrs = {{"shape", AttrKind::Ints},
                {"dtype", AttrKind::DType},
                {"from", AttrKind::Sharding},
                {"to", AttrKind::Sharding},
                {"windows", AttrKind::Ints, Ints{}},
                {"image", AttrKind::Bool, false}},
      .traits = kCommunication,
  };
}

int rank_attr(const Signature& op) {
  return static_cast<int>(std::clamp<int64_t>(op.attrs.integer("rank"), -1, kMaxRanks));
}

Types infer_local_part(const Signature& op) {
  const Type& x = op.operand(0);
  const Move move = Move::from_attrs(op.attrs, x.dtype);
  const int rank = rank_attr(op);
  const std::optional<Shape> result = local_shape(move.shape(), move.to(), rank);
  if (!result || !x.is_static() || local_shape(move.shape(), {move.from()}, rank) != x.shape) {
    fail("{} is not what rank {} holds of both shardings", to_string(x), rank);
  }
  return {{x.dtype, *result}};
}

std::optional<int64_t> local_part_offset(const Signature& op) {
  return Move::from_attrs(op.attrs, op.operand(0).dtype).view_offset(rank_attr(op));
}

}  // namespace

void declare_communication_ops(OpDefs& ops) {
  ops.push_back({
      .name = "reshard",
      .summary = "The same global value, under the sharding that its result is annotated with.",
      .operands = {"x"},
      .kind = OpKind::Reshard,
      .traits = kRearranges,
      .infer = same_as_operand,
      .gradient = gradients::unchanged,
      .in_half = InHalf::WithOperands,
      .channels_last = ChannelsLast::WithFirst,
  });
  ops.push_back({
      .name = "fetch_window",
      .summary =
          "Gives each rank the indices that a windowed op reads there, such as its shard and a halo. "
          "`windows` lists runs of five numbers: dim, shard, start, count, step. Made by `insert-reshard`.",
      .operands = {"x"},
      .attrs = {{"windows", AttrKind::Ints}},
      .kind = OpKind::FetchWindow,
      .infer = same_as_operand,
      .channels_last = ChannelsLast::WithFirst,
  });
  ops.push_back({
      .name = "await",
      .summary = "Waits for the exchange of its block after which so many `later` ones have begun. It reads "
                 "that one's operand and result, so that no other value is given their buffers meanwhile. "
                 "Made by `overlap`.",
      .operands = {"values*"},
      .attrs = {{"later", AttrKind::Int}},
      .kind = OpKind::Await,
      .traits = kInternal,
      .infer = [](const Signature&) { return Types{}; },
  });
  ops.push_back(exchange("all_gather", "Each rank of a group gets the shards of all."));
  ops.push_back(
      exchange("all_reduce", "Each rank of a group gets the reduction of the group's partial values."));
  ops.push_back(exchange("reduce_scatter", "Each rank of a group gets its shard of the reduced value."));
  ops.push_back(exchange("all_to_all", "A group moves its split from one dim to another."));
  ops.push_back(exchange("broadcast", "One rank's tensor goes to others."));
  ops.push_back(
      exchange("send_recv", "Each rank gets the boxes that it lacks, and reduces them if they are partial."));
  ops.back().nests = halo_nests;
  ops.push_back({
      .name = "local_part",
      .summary = "A move in which no rank needs another's data. Only in a rank's program.",
      .operands = {"x"},
      .attrs = {{"shape", AttrKind::Ints},
                {"from", AttrKind::Sharding},
                {"to", AttrKind::Sharding},
                {"windows", AttrKind::Ints, Ints{}},
                {"rank", AttrKind::Int}},
      .infer = infer_local_part,
      .view_offset = local_part_offset,
      .channels_last = ChannelsLast::WithFirst,
      .to_channels_last = move_shardings,
  });
}

}  // namespace pirogue
