#pragma once

#include <cstdint>
#include <vector>

#include "ir/sharding/move.h"

namespace pirogue {

// Ranks that each send one rank the same number of elements. Collectives are regular, so a few of these
// describe what a rank gets from a thousand others.
struct Senders {
  Run ranks;
  int64_t elements = 0;
};

// What `rank` receives in a move from each other rank, in ascending order of those.
std::vector<Senders> senders_to(const Move& move, int rank);

}  // namespace pirogue
