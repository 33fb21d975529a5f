#include <gmock/gmock.h>

#include <cmath>

#include "tests/cuda/device/support.h"

namespace pirogue::testing {
namespace {

using Exchanges = OnGpus;
INSTANTIATE_TEST_SUITE_P(, Exchanges, ::testing::ValuesIn(gpu_counts()), ::testing::PrintToStringParamName());

TEST_P(Exchanges, OfEveryKindOnFourRanks) { expect_as_on_cpu(every_kind_of_move(4)); }

TEST_P(Exchanges, StayWithinTheGroupsOfAMeshInAnyOrder) {
  for (const std::string ranks : {"", "ranks [2, 0, 3, 1]"}) {
    for (const auto& [from, to] :
         std::vector<std::pair<std::string, std::string>>{{"@m[a, _] partial(sum: b)", "@m[a, _]"},
                                                          {"@m[b, _] partial(sum: a)", "@m[b, a]"},
                                                          {"@m[(b, a), _]", "@m[_, _]"},
                                                          {"@m[a, b]", "@m[_, b]"},
                                                          {"@m[_, _] partial(sum: a, b)", "@m[(b, a), _]"}}) {
      // With 5 rows one group's shards are even, and the other's are not.
      for (const std::string type : {"f32[8, 4]", "f32[5, 1]"}) {
        const Program program = reshard_program("mesh @m = [a = 2, b = 2] " + ranks, type, from, to);
        SCOPED_TRACE(program.text());
        expect_as_on_cpu(program);
      }
    }
  }
}

TEST_P(Exchanges, LetANanWinALargestValue) {
  const Program program = reshard_program("mesh @m = [p = 2]", "f32[2]", "@m[_] partial(max: p)", "@m[_]");
  const Value& x = program.module().value(program.module().find_value("x"));
  const ShardedTensor pieces(std::make_shared<Pieces>(
      Pieces{x.type, *x.sharding, {Tensor::of<float>({2}, {NAN, 1}), Tensor::of<float>({2}, {1, NAN})}}));
  expect_close(Session(Model(program, kOnCuda)).run({{"x", pieces}})[0], Tensor::of<float>({2}, {NAN, NAN}));
}

// While the exchange is under way, the chain would take its operand's memory if the plan let it.
TEST_P(Exchanges, RunBesideWorkThatDoesNotNeedThem) {
  expect_as_on_cpu(Program::parse(R"(mesh @m = [p = 4]
    program {
      %x = data() {name = "x"} : f32[8, 8] @m[p, _]
      %z = data() {name = "z"} : f32[8, 8] @m[p, _]
      %twice = add(%x, %x) : f32[8, 8] @m[p, _]
      %all = reshard(%twice) : f32[8, 8] @m[_, _]
      %a = softmax(%all) : f32[8, 8] @m[_, _]
      %b = softmax(%z) : f32[8, 8] @m[p, _]
      %c = flip(%b) {axis = [1]} : f32[8, 8] @m[p, _]
      %d = matmul(%c, %a)
      fetch(%d) {name = "d"}
    })"));
}

// With one GPU, NCCL's one rank sends to itself what the mesh's ranks would otherwise copy.
class Nccl : public OnGpus {
 protected:
  static int ranks() { return std::max(GetParam(), 2); }

  const ScopedSetting always_{"PIROGUE_ALWAYS_NCCL"};
};
INSTANTIATE_TEST_SUITE_P(, Nccl, ::testing::ValuesIn(gpu_counts()), ::testing::PrintToStringParamName());

TEST_P(Nccl, CarriesEveryKindOfMove) { expect_as_on_cpu(every_kind_of_move(ranks())); }

TEST_P(Nccl, CarriesEveryKindOfMoveInGraphs) {
  const ScopedSetting graphs("PIROGUE_NCCL_GRAPHS");
  expect_as_on_cpu(every_kind_of_move(ranks()));
}

TEST_P(Nccl, ServesPlansInTurn) {
  const ScopedSetting graphs("PIROGUE_NCCL_GRAPHS");
  const Program program = split_mlp(ranks());
  Session cpu{Model(program, kOnReference)};
  Session gpu{Model(program, kOnCuda)};
  Random random(1);
  for (const int64_t rows : {1, 1, 1, 40, 1, 40, 40, 1, 1, 40}) {
    const Inputs inputs = {{"x", random_tensor(random, {DType::F32, {rows, 8}}, -1, 1)}};
    expect_close(gpu.run(inputs)[0], cpu.run(inputs)[0]);
  }
}

TEST_P(Nccl, StartsAfreshAfterARankHasLeftARunHalfWay) {
  const Program program = Program::parse(fmt::format("mesh @m = [p = {}]", ranks()) + R"(
    program {
      %x = data() {name = "x"} : f32[8] @m[p]
      %ids = data() {name = "ids"} : i64[8] @m[p]
      %go = data() {name = "go"} : bool[]
      %all = reshard(%x) : f32[8] @m[_]
      %picked = gather(%all, %ids) : f32[8] @m[p]
      %y = if(%go) then {
        %again = reshard(%picked) : f32[8] @m[_]
        yield(%again)
      } else {
        yield(%all)
      }
      fetch(%y) {name = "y"}
    })",
                                         "pick.pir");
  Session session{Model(program, kOnCuda)};
  const auto inputs = [](int64_t last) {
    return Inputs{{"x", Tensor::of<float>({8}, {0, 10, 20, 30, 40, 50, 60, 70})},
                  {"ids", Tensor::of<int64_t>({8}, {7, 6, 5, 4, 3, 2, 1, last})},
                  {"go", Tensor::of<bool>({}, {true})}};
  };
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(failure_of(session, inputs(99)), ::testing::HasSubstr("pick.pir:7: gather"));
    expect_close(session.run(inputs(0))[0], Tensor::of<float>({8}, {70, 60, 50, 40, 30, 20, 10, 0}));
  }
}

}  // namespace
}  // namespace pirogue::testing
