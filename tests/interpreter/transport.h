#pragma once

// How the ranks of a test are joined. The tests that use this run twice: here with threads, and in tests/mpi
// with processes, each of which runs every test.

#include <functional>

#include "interpreter/comm/communicator.h"

namespace pirogue::testing {

// Calls `body` for each of `ranks` ranks that this process has, side by side.
void on_ranks(int ranks, const std::function<void(int rank, Communicator&)>& body);

}  // namespace pirogue::testing
