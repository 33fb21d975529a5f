#pragma once

#include <string>
#include <vector>

#include "ir/module.h"

namespace pirogue {

// One communication op of a program.
struct MoveReport {
  std::string
      kind;  // all_reduce, all_gather, reduce_scatter, all_to_all, broadcast, send_recv or exchange_rows
  std::string value;  // the name of the value that moves
  Strings axes;
  std::vector<int64_t> bytes_received;  // by rank, each time that it runs
  Location location;
  std::string reason;  // one line

  // For an explanation.
  Type type;
  Sharding from;
  Sharding to;
  std::string consumer;  // the op that needs the move, with its attributes
  std::string factors;   // that op's rule
  Strings causes;        // the annotations that led here, each with its location
  bool repeats = false;  // it is inside an `if` or a `while`
};

// The moves between ranks, in order, of a global program after `insert-reshard`.
std::vector<MoveReport> report_moves(const Module& module);

}  // namespace pirogue
