// Which of NCCL's calls are made, and what happens when they do not end.

#include <gmock/gmock.h>
#include <nccl.h>

#include "tests/cuda/device/support.h"
#include "tests/cuda/doubles/nccl_double.h"
#include "tests/cuda/doubles/simulator.h"

namespace pirogue::testing {
namespace {

using simulated::Hang;
using simulated::nccl_calls;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// The functions that move data which a run of the reshard calls.
Strings calls_for(const std::string& type, const std::string& from, const std::string& to) {
  const Strings functions = {"ncclAllReduce", "ncclAllGather", "ncclReduceScatter", "ncclBroadcast",
                             "ncclSend"};
  std::map<std::string, int64_t> before;
  for (const std::string& function : functions) before[function] = nccl_calls(function);
  expect_as_on_cpu(reshard_program("mesh @m = [p = 4] mesh @one = [q = 1]", type, from, to));
  Strings called;
  for (const std::string& function : functions) {
    if (nccl_calls(function) > before[function]) called.push_back(function);
  }
  return called;
}

TEST(GpuCommunicator, UsesANamedCollectiveWhereOneFits) {
  use_gpus(4);
  const std::string sum = "@m[_, _] partial(sum: p)";
  EXPECT_THAT(calls_for("f32[5, 3]", sum, "@m[_, _]"), ElementsAre("ncclAllReduce"));
  EXPECT_THAT(calls_for("f32[3, 8]", "@m[_, p]", "@m[_, _]"), ElementsAre("ncclAllGather"));
  EXPECT_THAT(calls_for("f32[3, 8]", sum, "@m[_, p]"), ElementsAre("ncclReduceScatter"));
  EXPECT_THAT(calls_for("f32[5, 3]", "@one[_, _]", "@m[_, _]"), ElementsAre("ncclBroadcast"));
  EXPECT_THAT(calls_for("f32[4, 8]", "@m[p, _]", "@m[_, p]"), ElementsAre("ncclSend"));
  EXPECT_THAT(calls_for("f32[5, 3]", "@m[p, _]", "@m[_, _]"), ElementsAre("ncclSend"));
  EXPECT_THAT(calls_for("i16[5, 3]", sum, "@m[_, _]"), ElementsAre("ncclSend"));
}

TEST(GpuCommunicator, NeedsNoNcclOnOneGpu) {
  const int64_t starts = nccl_calls("ncclGetUniqueId");
  EXPECT_THAT(calls_for("f32[5, 3]", "@m[_, _] partial(sum: p)", "@m[_, _]"), ElementsAre());
  EXPECT_EQ(nccl_calls("ncclGetUniqueId"), starts);
}

Program two_gathers() {
  return Program::parse(R"(mesh @m = [a = 2, b = 2]
    program {
      %x = data() {name = "x"} : f32[4, 4] @m[a, b]
      %rows = reshard(%x) : f32[4, 4] @m[_, b]
      %flipped = flip(%rows) {axis = [0]} : f32[4, 4] @m[_, b]
      %y = reshard(%flipped) : f32[4, 4] @m[_, _]
      %again = reshard(%flipped) : f32[4, 4] @m[b, _]
      fetch(%y) {name = "y"}
      fetch(%again) {name = "again"}
    })",
                        "gather.pir");
}

TEST(GpuCommunicator, SplitsOnceForEachWayOfGroupingRanks) {
  use_gpus(4);
  const int64_t splits = nccl_calls("ncclCommSplit");
  expect_as_on_cpu(two_gathers());
  EXPECT_EQ(nccl_calls("ncclCommSplit") - splits, 2 * 4);
}

TEST(GpuCommunicator, CapturesNcclsCallsAmongThreadsOnlyIfAsked) {
  use_gpus(2);
  const int64_t before = nccl_calls("captured");
  expect_as_on_cpu(split_mlp(2), mlp_rows(3));
  EXPECT_EQ(nccl_calls("captured"), before);
  const ScopedSetting graphs("PIROGUE_NCCL_GRAPHS");
  expect_as_on_cpu(split_mlp(2), mlp_rows(3));
  EXPECT_EQ(nccl_calls("captured") - before, 2);
}

TEST(GpuCommunicator, RefusesAnNcclThatCannotAbortAGroup) {
  use_gpus(2);
  Session session{Model(split_mlp(2), kOnCuda)};
  const Inputs inputs = {{"x", Tensor(DType::F32, {1, 8})}};
  const int usual = simulated::exchange_nccl_version(NCCL_VERSION(2, 21, 5));
  EXPECT_EQ(failure_of(session, inputs),
            "ranks on several GPUs need NCCL 2.22.3 or later, and this is NCCL 2.21.5");
  simulated::exchange_nccl_version(NCCL_VERSION(2, 22, 3));
  EXPECT_NO_THROW(session.run(inputs));
  simulated::exchange_nccl_version(usual);
}

// The message of a run in which such a call stays in progress. It must leave no communicator behind, and the
// runs after it must work.
std::string failure_with(Hang hang) {
  use_gpus(4);
  const int64_t before = simulated::nccl_communicators();
  CompileOptions options = kOnCuda;
  options.timeout_seconds = 2;
  const Program program = two_gathers();
  Session session{Model(program, options)};
  Random random(1);
  const Inputs inputs = random_inputs(program)(random);
  if (hang == Hang::CapturedLaunch) session.run(inputs);
  std::string failure;
  {
    const simulated::ScopedHang scope(hang);
    failure = failure_of(session, inputs);
  }
  EXPECT_EQ(simulated::nccl_communicators(), before);
  const Tensor expected = Session(Model(program, kOnReference)).run(inputs)[0];
  for (int run = 0; run < kRunsToReplay; ++run) expect_close(session.run(inputs)[0], expected);
  return failure;
}

auto timed_out_in(const std::string& place) {
  return AllOf(HasSubstr(place), HasSubstr("timed out after 2 s"));
}

TEST(CallInProgress, TimesOutAtTheStart) {
  EXPECT_THAT(failure_with(Hang::Start), timed_out_in("starting NCCL: rank"));
}

TEST(CallInProgress, TimesOutInASplit) {
  EXPECT_THAT(failure_with(Hang::Split), timed_out_in("gather.pir:4: all_gather: rank"));
}

TEST(CallInProgress, TimesOutInALaunch) {
  EXPECT_THAT(failure_with(Hang::Launch), timed_out_in("gather.pir:4: all_gather: rank"));
}

// The captures are given up with the exchanges' streams still forked, and CUDA says so as it drops them.
TEST(CallInProgress, TimesOutInACapture) {
  const ScopedSetting graphs("PIROGUE_NCCL_GRAPHS");
  EXPECT_THAT(failure_with(Hang::CapturedLaunch), timed_out_in("gather.pir:4: all_gather: rank"));
  EXPECT_THAT(simulated::take_misuses(), ::testing::Each(HasSubstr("unjoined")));
}

// By the number of GPUs and of earlier runs, which makes the stuck call a plain one, or one in a graph.
class StuckNetwork : public ::testing::TestWithParam<std::tuple<int, int>> {
 protected:
  // The message of a run whose second exchange does not end. The run after it must work.
  static std::string failure_in(simulated::Network state, double timeout_seconds) {
    const auto [gpus, runs_before] = GetParam();
    use_gpus(gpus);
    const ScopedSetting graphs("PIROGUE_NCCL_GRAPHS");
    const Program program = Program::parse(R"(mesh @m = [p = 4]
      program {
        %x = data() {name = "x"} : f32[4, 4] @m[p, _]
        %all = reshard(%x) : f32[4, 4] @m[_, _]
        %z = data() {name = "z"} : f32[4, 4] @m[_, p]
        %second = reshard(%z) : f32[4, 4] @m[p, _]
        fetch(%all) {name = "all"}
        fetch(%second) {name = "second"}
      })",
                                           "stuck.pir");
    CompileOptions options = kOnCuda;
    options.timeout_seconds = timeout_seconds;
    Session session{Model(program, options)};
    Random random(1);
    const Tensor x = random_tensor(random, {DType::F32, {4, 4}}, -2, 2);
    const Inputs inputs = {{"x", x}, {"z", x}};
    for (int run = 0; run < runs_before; ++run) session.run(inputs);
    std::string failure;
    {
      const simulated::ScopedNetwork network(state, 1);
      failure = failure_of(session, inputs);
    }
    for (int run = 0; run < kRunsToReplay; ++run) expect_close(session.run(inputs)[1], x);
    return failure;
  }
};
INSTANTIATE_TEST_SUITE_P(, StuckNetwork,
                         ::testing::Values(std::tuple(4, 0), std::tuple(4, 3), std::tuple(2, 1)));

TEST_P(StuckNetwork, TimesOutAtTheCollectiveAndItsLine) {
  EXPECT_THAT(failure_in(simulated::Network::Stalled, 2),
              AllOf(HasSubstr("stuck.pir:6: all_to_all: rank"), HasSubstr("timed out after 2 s")));
}

TEST_P(StuckNetwork, ReportsNcclsOwnErrorWithoutATimeOut) {
  EXPECT_EQ(failure_in(simulated::Network::Broken, 0),
            "stuck.pir:6: all_to_all: NCCL failed: the simulated network is broken");
}

}  // namespace
}  // namespace pirogue::testing
