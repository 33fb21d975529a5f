#pragma once

#include <cstdint>
#include <vector>

#include "interpreter/comm/exchange.h"

namespace pirogue::mpi {

// One round of an exchange as one process carries it out: what it packs, which unbroken stretches of bytes it
// sends and receives, and how it puts its result together. A stretch that is unbroken in the operand or in
// the result is not staged. MPI only moves bytes: the reductions are the ones that thread ranks do.
struct Transfer {
  enum class Kind : uint8_t { PointToPoint, AllGather, AllToAll, Broadcast };
  enum class Buffer : uint8_t { Operand, Result, Staging };

  struct Place {
    Buffer buffer = Buffer::Staging;
    int64_t offset = 0;
  };
  struct Message {
    int peer = 0;
    Place place;
    int64_t bytes = 0;
  };

  // No count or displacement of a collective exceeds `largest_message`.
  Transfer(const Exchange& exchange, size_t round, int rank, int64_t largest_message);

  Kind kind = Kind::PointToPoint;
  // Of a collective: its ranks, a broadcast's root first. Its sends share a buffer, and so do its receives.
  std::vector<int> group;

  Buffer offered = Buffer::Operand;
  std::vector<cpu::BoxCopy> packs;  // from the offered buffer to the staging one
  // At most one for each peer. An all-gather has one send, for all, and receives from itself too.
  std::vector<Message> sends;
  std::vector<Message> receives;
  cpu::Assembly own_part;  // copies from the offered buffer, which need not wait for any message
  cpu::Assembly unpack;    // its holders are indices into `sources`
  std::vector<Place> sources;
  int64_t staging_bytes = 0;
};

}  // namespace pirogue::mpi
