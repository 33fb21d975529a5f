// --auto with stages, schedules and several meshes.

#include <gmock/gmock.h>

#include <algorithm>

#include "interpreter/compile/executable.h"
#include "ir/host_tensor.h"
#include "ir/support/error.h"
#include "passes/auto/memory.h"
#include "passes/auto/problem.h"
#include "passes/pipeline.h"
#include "pirogue/pirogue.h"
#include "tests/support/errors.h"

namespace pirogue {
namespace {

using testing::HasSubstr;

// The first two layers are as much work as the other six.
Program lopsided(const std::function<Expr(const Expr&, int layer)>& place = {}) {
  Builder b;
  Expr x = b.input("x", DType::F32, {kDynamic, 64});
  for (int layer = 0; layer < 8; ++layer) {
    Tensor value(DType::F32, {layer == 1 ? 192 : 64, layer == 0 ? 192 : 64});
    for (int64_t i = 0; i < value.size(); ++i)
      value.values<float>()[i] = static_cast<float>((i * 37 + layer) % 23 - 11) / 90;
    const Expr weight = b.parameter(fmt::format("w{}", layer), value);
    x = tanh(matmul(x, place ? place(weight, layer) : weight)).named(fmt::format("layer{}", layer));
  }
  b.output("loss", mean(x * x));
  return b.build();
}

void expect_one_rank_result(const Program& planned, const Program& plain, int64_t rows) {
  Tensor x(DType::F32, {rows, 64});
  for (int64_t i = 0; i < x.size(); ++i) x.values<float>()[i] = static_cast<float>(i % 17) / 9 - 1;
  Session actual{Model(planned)}, expected{Model(plain)};
  for (int step = 0; step < 2; ++step) {
    const double loss = to_doubles(expected.run({{"x", x}})[0])[0];
    EXPECT_NEAR(to_doubles(actual.run({{"x", x}})[0])[0], loss, 1e-4 * loss);
  }
}

TEST(AutoStages, BalanceTheWorkAndNotTheLayers) {
  for (const Program& program : {lopsided(), minimize(lopsided(), "loss")}) {
    const AutoPlan plan = auto_plan(program, {.mesh = 2, .input_shapes = {{"x", {2048, 64}}}, .stages = 2});
    EXPECT_THAT(plan.text, testing::ContainsRegex(R"(w\[01\] += @s0)"));
    EXPECT_THAT(plan.text, testing::ContainsRegex(R"(w\[234567\] += @s1)"));
    EXPECT_GT(plan.program.schedule().micro_batches, 4);
    Program again = program;
    again.apply_plan(plan.text);
    EXPECT_EQ(again.text(), plan.program.text());
    expect_one_rank_result(plan.program, program, 70);
  }
}

TEST(AutoStages, ShareTheRanksOrSayWhyNot) {
  const AutoPlan plan = auto_plan(
      lopsided(), {.mesh = Mesh::parse("pp=2,dp=2"), .input_shapes = {{"x", {2048, 64}}}, .stages = 2});
  EXPECT_THAT(plan.text, HasSubstr("mesh @s1 = [dp = 2] ranks [2, 3]"));
  expect_one_rank_result(plan.program, lopsided(), 9);
  const auto error_for = [](int ranks, int stages) {
    return error_from([&] {
      auto_plan(lopsided(), {.mesh = ranks, .input_shapes = {{"x", {8, 64}}}, .stages = stages});
    });
  };
  EXPECT_THAT(error_for(4, 3), HasSubstr("4 ranks cannot be shared equally by 3 stages"));
  EXPECT_THAT(error_for(9, 9), HasSubstr("cannot be cut into 9 stages"));
}

TEST(AutoStages, AddToStagesThatAreGiven) {
  const Mesh first({{"p", 2}}, {0, 1}, "a"), second({{"p", 2}}, {2, 3}, "b");
  const Program program = lopsided(
      [&](const Expr& weight, int layer) { return weight.shard(layer < 2 ? first : second, "[_, _]"); });
  const AutoPlan plan = auto_plan(program, {.input_shapes = {{"x", {2048, 64}}}});
  EXPECT_THAT(plan.text, HasSubstr("@a[p, _]"));
  expect_one_rank_result(plan.program, lopsided(), 9);
}

TEST(AutoStages, ThreeMicroBatchesForetellTheMemoryOfAll) {
  Program program =
      minimize(lopsided([](const Expr& weight, int layer) {
                 const int first = layer / 2 * 2;
                 return weight.shard(Mesh({{"p", 2}}, {first, first + 1}, fmt::format("s{}", first)),
                                     layer % 2 == 0 ? "[_, p]" : "[p, _]");
               }),
               "loss");
  program.set_schedule({.micro_batches = 12});
  const Problem problem{.module = program.module(),
                        .context = context_for(tuned_cpu_kernels(), {{"x", {DType::F32, {6144, 64}}}})};
  Module whole = problem.specialized();
  run_passes(Stage::Shard, Stage::Shard, whole, problem.context, Verify::Never);
  const std::vector<RankMemory> sampled = memory_by_rank(problem.sharded()), counted = memory_by_rank(whole);
  for (int rank = 0; rank < 8; ++rank)
    EXPECT_NEAR(sampled[rank].working, counted[rank].working, counted[rank].working * 0.1) << "rank " << rank;
}

TEST(AutoSchedule, FitsATrainingStepThatNoShardingWould) {
  const Program step = minimize(lopsided(), "loss");
  AutoOptions options{.mesh = 1, .input_shapes = {{"x", {4096, 64}}}};
  const AutoPlan roomy = auto_plan(step, options);
  EXPECT_EQ(roomy.program.schedule(), Schedule{});
  options.memory_limit = roomy.memory / 2;
  const AutoPlan tight = auto_plan(step, options);
  EXPECT_LE(tight.memory, options.memory_limit);
  expect_one_rank_result(tight.program, step, 4096);

  // One long row cannot be split in time, so only recomputation is left.
  Builder b;
  Expr x = b.input("x", DType::F32, {1, 4096, 16});
  for (int layer = 0; layer < 24; ++layer)
    x = tanh(matmul(x, b.parameter(fmt::format("w{}", layer), DType::F32, {16, 16})));
  b.output("loss", mean(x));
  const Program deep = minimize(b.build(), "loss");
  EXPECT_EQ(auto_plan(deep, {.mesh = 1, .memory_limit = auto_plan(deep, {.mesh = 1}).memory * 2 / 3})
                .program.schedule()
                .recompute,
            std::vector<std::string>{"*"});
}

}  // namespace
}  // namespace pirogue
