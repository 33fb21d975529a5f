#include "interpreter/inspect/report/sharding_report.h"

#include <algorithm>

#include "ir/support/bytes_text.h"

namespace pirogue {
namespace {

// Columns are padded to their widest cell.
std::string table(const std::vector<Strings>& rows) {
  std::vector<size_t> widths(rows[0].size());
  for (const Strings& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const Strings& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) text += fmt::format("  {:{}}", row[i], widths[i]);
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  return text;
}

std::string over_axes(const MoveReport& move) {
  std::string text = move.kind;
  for (size_t i = 0; i < move.axes.size(); ++i) text += (i == 0 ? " over " : ", ") + move.axes[i];
  return text;
}

Strings value_row(const Value& value) {
  if (!value.sharding) return {"%" + value.name, to_string(value.type), "", "", ""};
  // First ranks hold the most.
  const Shape largest = *local_shape(value, value.sharding->mesh->ranks()[0]);
  return {"%" + value.name, to_string(value.type), to_string(*value.sharding), shape_string(largest),
          value.derived ? "" : "yes"};
}

std::string paragraph(const MoveReport& move) {
  std::string text =
      fmt::format("{}: {} of %{} : {}\n", move.location, over_axes(move), move.value, to_string(move.type));
  const auto line = [&](std::string_view label, const std::string& content) {
    if (!content.empty()) text += fmt::format("  {:10} {}\n", label, content);
  };
  line("moves", to_string(move.from) + " -> " + to_string(move.to));
  line("received", bytes_by_rank(move.bytes_received) + (move.repeats ? ", each time its region runs" : ""));
  line("because", move.reason);
  line("needed by", move.consumer);
  line("its rule", move.factors);
  for (size_t i = 0; i < move.causes.size(); ++i) line(i == 0 ? "caused by" : "", move.causes[i]);
  return text;
}

constexpr std::string_view kNoMoves = "No data moves between ranks.\n";

}  // namespace

ShardingReport::ShardingReport(const Module& original, const Module& sharded, bool has_moves)
    : rank_count(sharded.rank_count()), bytes_received(rank_count) {
  const std::vector<int> uses = count_uses(sharded);
  walk(sharded.body, [&](const Op& op) {
    for (const ValueId id : op.results) {
      const Value& value = sharded.value(id);
      // Such as a layer_norm's mean, which has only a number.
      const bool unbound = id != op.results[0] && uses[id] == 0 &&
                           value.name.find_first_not_of("0123456789") == std::string::npos;
      if (!unbound && original.find_value(value.name) != kNoValue) values.push_back(value);
    }
  });
  if (has_moves) moves = report_moves(sharded);
  for (const MoveReport& move : moves) {
    for (size_t rank = 0; rank < move.bytes_received.size(); ++rank)
      bytes_received[rank] += move.bytes_received[rank];
  }
}

std::optional<Shape> local_shape(const Value& value, int rank) {
  if (!value.sharding) return value.type.shape;
  Shape known = value.type.shape;
  std::replace(known.begin(), known.end(), kDynamic, int64_t{0});
  const std::optional<Box> box = box_of(known, *value.sharding, rank);
  if (!box) return std::nullopt;
  Shape shape = shape_of(*box);
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (value.type.shape[dim] == kDynamic) shape[dim] = kDynamic;
  }
  return shape;
}

std::string bytes_by_rank(const std::vector<int64_t>& bytes) {
  const auto [least, most] = std::minmax_element(bytes.begin(), bytes.end());
  if (bytes.size() == 1) return bytes_text(*most);
  if (bytes_text(*least) == bytes_text(*most))
    return fmt::format("{} on each of {} ranks", bytes_text(*most), bytes.size());
  return fmt::format("{} to {} over {} ranks", bytes_text(*least), bytes_text(*most), bytes.size());
}

std::string report_text(const ShardingReport& report) {
  std::vector<Strings> values = {{"value", "type", "sharding", "largest shard", "annotated"}};
  for (const Value& value : report.values) values.push_back(value_row(value));
  const std::string shardings = "Shardings\n" + table(values) + "\n";
  if (report.moves.empty()) return shardings + std::string(kNoMoves);
  std::vector<Strings> moves = {{"move", "value", "received", "at"}};
  for (const MoveReport& move : report.moves) {
    moves.push_back({over_axes(move), "%" + move.value, bytes_by_rank(move.bytes_received), move.location});
  }
  return shardings + "Communication\n" + table(moves);
}

std::string explanation_text(const ShardingReport& report) {
  if (report.moves.empty()) return std::string(kNoMoves);
  std::string text;
  for (const MoveReport& move : report.moves) text += paragraph(move) + "\n";
  return text + fmt::format("{} {}; received in all: {}\n", report.moves.size(),
                            report.moves.size() == 1 ? "move" : "moves",
                            bytes_by_rank(report.bytes_received));
}

std::string moves_text(const ShardingReport& report, std::string_view value) {
  std::string text;
  for (const MoveReport& move : report.moves) {
    if (move.value == value) text += "\n" + paragraph(move);
  }
  return text;
}

}  // namespace pirogue
