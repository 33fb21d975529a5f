#include <thread>

#include "tests/interpreter/transport.h"

namespace pirogue::testing {

void on_ranks(int ranks, const std::function<void(int, Communicator&)>& body) {
  const std::vector<std::unique_ptr<Communicator>> communicators = make_thread_communicators(ranks, 300);
  std::vector<std::jthread> threads;
  for (int rank = 0; rank < ranks; ++rank) threads.emplace_back(body, rank, std::ref(*communicators[rank]));
}

}  // namespace pirogue::testing
