// What --profile and --trace record of ranks on GPUs.

#include <gmock/gmock.h>

#include "interpreter/inspect/recording.h"
#include "tests/cuda/device/support.h"

namespace pirogue::testing {
namespace {

using ::testing::HasSubstr;

using Profiles = OnGpus;
INSTANTIATE_TEST_SUITE_P(, Profiles, ::testing::ValuesIn(gpu_counts()), ::testing::PrintToStringParamName());

// A trace viewer needs each span to lie in its run, and inside or after the one before it.
void expect_spans_to_nest(const RankRecord& record) {
  std::vector<int64_t> open_until = {record.runs.back().end};
  int64_t last_begin = record.runs.front().begin;
  for (const RankRecord::Span& span : record.spans) {
    EXPECT_LE(std::exchange(last_begin, span.begin), span.begin);
    EXPECT_LE(span.begin, span.end);
    while (open_until.size() > 1 && open_until.back() <= span.begin) open_until.pop_back();
    EXPECT_LE(span.end, open_until.back());
    open_until.push_back(span.end);
  }
}

TEST_P(Profiles, HaveEveryKernelAndExchangeOfEveryRankAndLeaveTheSessionAsItWas) {
  const ScopedSetting graphs("PIROGUE_NCCL_GRAPHS");
  const Model model(split_mlp(2), kOnCuda);
  Session session(model);
  Random random(1);
  const Inputs inputs = mlp_rows(5)(random);
  const Tensor expected = Session(Model(split_mlp(2), kOnReference)).run(inputs)[0];
  for (int run = 0; run < kRunsToReplay; ++run) session.run(inputs);

  const Recording::Impl recording = Recording(session, inputs, 3).impl();
  ASSERT_EQ(recording.ranks.size(), 2);
  for (const RankRecord& record : recording.ranks) {
    ASSERT_EQ(record.runs.size(), 3);
    expect_spans_to_nest(record);
    double flops = 0;
    Strings exchanges;
    for (const RankRecord::Entry& entry : record.entries) {
      EXPECT_EQ(entry.calls, 3) << entry.kind;
      EXPECT_GT(entry.time, 0) << entry.kind;
      flops += entry.flops;
      if (entry.communicates) exchanges.push_back(entry.location);
    }
    EXPECT_EQ(flops, 3 * (2 * (2 * 5 * 8 * 32) + 5 * 8));  // two products and an add
    EXPECT_THAT(exchanges, ::testing::ElementsAre("mlp.pir:9"));
  }
  expect_close(session.run(inputs)[0], expected);
}

TEST(Profile, OnAGpuCountsEachTurnOfALoop) {
  const Model model(Program::parse(R"(program {
      %x = data() {name = "x"} : f32[]
      %limit = data() {name = "limit"} : f32[]
      %go = less_than(%x, %limit)
      %y = while(%go, %x) : f32[] do (%at : f32[]) {
        %next = add(%at, %at)
        %more = less_than(%next, %limit)
        yield(%more, %next)
      }
      fetch(%y) {name = "y"}
    })",
                                   "loop.pir"),
                    kOnCuda);
  Session session(model);
  const Inputs inputs = {{"x", Tensor::of<float>({}, {1})}, {"limit", Tensor::of<float>({}, {16})}};
  const RankRecord record = Recording(session, inputs, 2).impl().ranks.at(0);
  expect_spans_to_nest(record);
  std::map<std::string, int64_t> calls;
  for (const RankRecord::Entry& entry : record.entries) calls[entry.location] = entry.calls;
  EXPECT_EQ(calls["loop.pir:5"], 2);
  EXPECT_EQ(calls["loop.pir:7"], 2 * 4);
}

TEST(Profile, OnAGpuRatesOpsAgainstItsLimitsInEveryPrecision) {
  for (const Precision precision : {Precision::F32, Precision::TF32, Precision::F16, Precision::BF16}) {
    CompileOptions options = kOnCuda;
    options.precision = precision;
    const Model model(split_mlp(1), options);
    Session session(model);
    Random random(1);
    const Profile profile = Recording(session, mlp_rows(5)(random), 1).profile();
    EXPECT_GT(profile.thread_limits.flops, 0);
    EXPECT_GT(profile.thread_limits.bytes, 0);
    EXPECT_GT(profile.kinds.at(0).cost.share_of_limit().value_or(0), 0);
    EXPECT_THAT(to_string(profile), HasSubstr("GB/s from memory, for each GPU"));
  }
}

}  // namespace
}  // namespace pirogue::testing
