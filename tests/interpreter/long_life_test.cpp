// A session that serves for a long time holds no more memory than at its start.

#include <gtest/gtest.h>

#include "pirogue/pirogue.h"
#include "tests/interpreter/live_heap.h"

namespace pirogue::testing {
namespace {

// A state, a loop, a look-up that can fail on the last rank alone, an exchange, and a shape that data
// decides.
Program counter_on(int ranks) {
  Builder b(Mesh({{"p", ranks}}));
  const auto number = [&](float value) { return b.constant(Tensor::of<float>({}, {value})); };
  const Expr ids = b.input("ids", DType::I64, {2}).shard("[p]");
  const Expr rows = embedding(ids, b.parameter("table", Tensor::of<float>({2, 1}, {0, 1})));
  const Expr all = reshard(rows.shard("[p, _]"), "[_, _]");
  const auto turn = [&](const std::vector<Expr>& carried) {
    const Expr turns = carried[0] + 1;
    return std::vector{b.op("less_than", {turns, number(2)}), turns, carried[1] + all};
  };
  const Expr total = b.while_loop(b.constant(Tensor::of<bool>({}, {true})),
                                  {number(0), b.state("total", DType::F32, {2, 1})}, turn)[1];
  b.set_state("total", total);
  b.output("total", total);
  b.output("ones", b.op("nonzero", {all}));
  return b.build();
}

class LongLife : public ::testing::TestWithParam<int> {};

TEST_P(LongLife, AHundredThousandRunsDoNotGrow) {
  // A sanitizer is slow, but counts to the byte; malloc counts the blocks that its threads keep at hand.
  constexpr int kRuns = PIROGUE_SLOW_BUILD ? 5'000 : 100'000;
  constexpr int kRunsPerFailure = 10;
  // Half of what the failed runs would lose if each kept malloc's smallest block.
  constexpr int64_t kAllowed = kRuns / kRunsPerFailure * 16;

  Session session(Model(counter_on(GetParam()), {.threads = 1}));
  const auto with_ids = [](int64_t first, int64_t second) {
    return Inputs{{"ids", Tensor::of<int64_t>({2}, {first, second})}};
  };
  const Inputs good[] = {with_ids(1, 0), with_ids(1, 1)};
  const Inputs bad[] = {with_ids(1, 2), {}};
  float total = 0;
  const auto serve = [&](int runs) {
    for (int run = 0; run < runs; ++run) {
      if (run % kRunsPerFailure == 0) {
        ASSERT_THROW(session.run(bad[run / kRunsPerFailure % 2]), Error);
        session.reset_state();
        total = 0;
        continue;
      }
      const std::vector<Tensor> outputs = session.run(good[run % 2]);
      ASSERT_EQ(outputs[0].values<float>()[0], total += 2);
      ASSERT_EQ(outputs[1].shape()[0], 1 + run % 2);
    }
  };
  serve(1000);
  const int64_t warm = live_heap_bytes();
  serve(kRuns);
  const int64_t last = live_heap_bytes();
  EXPECT_LE(last - warm, kAllowed);
  RecordProperty("growth", static_cast<int>(last - warm));

  const Tensor seen(DType::U8, {2 * kAllowed});
  EXPECT_GT(live_heap_bytes() - last, kAllowed) << "the measure is blind";
}

INSTANTIATE_TEST_SUITE_P(Ranks, LongLife, ::testing::Values(1, 2), ::testing::PrintToStringParamName());

}  // namespace
}  // namespace pirogue::testing
