#pragma once

#include <string>
#include <vector>

#include "passes/spmd/report.h"

namespace pirogue {

// How a global program lies on its ranks, and what moves between them.
struct ShardingReport {
  // `sharded` is `original` after some passes. Moves are known only if `insert-reshard` was among them.
  ShardingReport(const Module& original, const Module& sharded, bool has_moves);

  int rank_count = 1;
  std::vector<Value> values;  // those that the user can know by name
  std::vector<MoveReport> moves;
  std::vector<int64_t> bytes_received;  // by rank
};

// What `rank` holds of a value; nothing if the value is on a mesh without that rank.
std::optional<Shape> local_shape(const Value& value, int rank);

// A table of the values and one of the moves.
std::string report_text(const ShardingReport& report);
// A paragraph for each move.
std::string explanation_text(const ShardingReport& report);
// Those paragraphs for the moves of one value, each after an empty line.
std::string moves_text(const ShardingReport& report, std::string_view value);

// "1.5 KiB on each of 4 ranks", or "0 B to 2.0 MiB over 4 ranks".
std::string bytes_by_rank(const std::vector<int64_t>& bytes);

}  // namespace pirogue
