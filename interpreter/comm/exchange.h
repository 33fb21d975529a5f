#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ir/module.h"
#include "ir/sharding/move.h"
#include "kernels/cpu/assembly.h"

namespace pirogue {

// One rank's share of a communication op, planned once.
struct Exchange {
  // The ranks offer a buffer each, and each assembles its result from the offers.
  struct Round {
    cpu::Assembly assembly;
    std::vector<int> readers;    // the other ranks that take from this one
    int64_t bytes_received = 0;  // from other ranks
    bool offers_result = false;  // it offers what earlier rounds put in the result, not the operand
  };

  Exchange(Move move, DType dtype, int rank, std::string name = "a move", Location location = {});
  // Of a communication op in the program of `rank`. That of `exchange_rows` moves nothing; see
  // row_exchange.h.
  Exchange(const Op& op, int rank);

  // What any rank takes in a round, and the shape of the result that those pieces are placed in.
  std::vector<Piece> pieces(size_t round, int taker) const;
  Shape result_shape(int taker) const;

  Move move;
  DType dtype;
  // For the message of a time-out.
  std::string name;
  Location location;
  // Of one that is planned in a run: that of its op, which lasts longer.
  const Exchange* planned_for = nullptr;
  const Exchange& lasting() const { return planned_for != nullptr ? *planned_for : *this; }
  // Equally many on every rank. An all-reduce of more than two ranks has two: each member reduces one chunk
  // of the flattened tensor, and then gathers the others' chunks.
  std::vector<Round> rounds;
  // Where a link between processes keeps the messages that it has planned for this exchange.
  mutable std::shared_ptr<void> messages;
};

}  // namespace pirogue
