#pragma once

// What the verifier asks of a rank's program alone. No pass infers its types again, so they must be exact:
// the interpreter copies by them.

#include "ir/module.h"

namespace pirogue {

// Fails unless a value that has a sharding is the part of its global tensor that `rank` holds.
void check_local_port(const Value& value, int rank);

// Fails unless a communication op takes and gives what its move has on this rank.
void check_exchange_types(const Module& module, const Op& op);

// Fails unless each value that an `if` or a `while` hands on fits the one that receives it.
void check_handovers(const Module& module, const Op& op);

}  // namespace pirogue
