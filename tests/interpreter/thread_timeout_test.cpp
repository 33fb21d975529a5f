// Thread ranks that wait in vain.

#include <gmock/gmock.h>

#include <latch>
#include <thread>

#include "interpreter/comm/communicator.h"
#include "tests/support/errors.h"

namespace pirogue {
namespace {

Move between(int from, int to) {
  const auto on = [](int rank) {
    return Sharding::replicated(std::make_shared<Mesh>(std::vector<Mesh::Axis>{{"p", 1}}, std::vector{rank}),
                                0);
  };
  return {{}, on(from), {on(to)}};
}

// Rank 0 waits for rank 1, which waits for rank 2, which never runs.
TEST(ThreadTimeout, NamesTheRankThatHoldsAllUp) {
  const std::vector<std::unique_ptr<Communicator>> communicators = make_thread_communicators(3, 0.5);
  Strings errors(2);
  std::vector<Exchange> firsts, seconds;  // as a plan's do, they outlive the runs of all ranks
  for (const int rank : {0, 1}) {
    firsts.emplace_back(between(2, 1), DType::F32, rank, "broadcast", "relay.pir:7");
    seconds.emplace_back(between(1, 0), DType::F32, rank, "broadcast", "relay.pir:9");
  }
  std::latch started(2);
  const auto relay = [&](int rank) {
    started.arrive_and_wait();
    cpu::ThreadPool pool(1);
    float operand = 0;
    float result = 0;
    errors[rank] = error_from([&] {
      communicators[rank]->run(firsts[rank], &operand, &result, pool);
      communicators[rank]->run(seconds[rank], &operand, &result, pool);
    });
  };
  std::thread other(relay, 1);
  relay(0);
  other.join();
  EXPECT_THAT(errors, ::testing::Each("relay.pir:7: broadcast: rank 2 did not come within 0.5 s"));
}

}  // namespace
}  // namespace pirogue
