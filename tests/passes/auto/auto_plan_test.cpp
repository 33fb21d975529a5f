#include "pirogue/auto_plan.h"

#include <gmock/gmock.h>

#include "frontend/data/random.h"
#include "frontend/plan_file.h"
#include "interpreter/compile/executable.h"
#include "ir/host_tensor.h"
#include "ir/text.h"
#include "passes/auto/cluster_file.h"
#include "passes/auto/find_plan.h"
#include "passes/auto/memory.h"
#include "passes/pipeline.h"
#include "tests/support/errors.h"
#include "tests/support/ops_named.h"
#include "tests/support/scratch.h"

namespace pirogue {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

// Residual blocks, whose values are named as layers' are.
Program mlp(int layers, int64_t width = 256) {
  std::string text = fmt::format("program {{\n%x0 = data() {{name = \"x\"}} : f32[?, {}]\n", width);
  for (int layer = 0; layer < layers; ++layer) {
    text += fmt::format(R"(%l{0}.up = parameter() {{name = "l{0}.up"}} : f32[{2}, {3}]
        %l{0}.down = parameter() {{name = "l{0}.down"}} : f32[{3}, {2}]
        %l{0}.wide = matmul(%x{0}, %l{0}.up)
        %l{0}.active = gelu(%l{0}.wide)
        %l{0}.out = matmul(%l{0}.active, %l{0}.down)
        %x{1} = add(%x{0}, %l{0}.out)
        )",
                        layer, layer + 1, width, 4 * width);
  }
  return Program::parse(text + fmt::format("fetch(%x{}) {{name = \"y\"}}\n}}", layers), "mlp.pir");
}

AutoOptions on(std::string_view mesh, int64_t rows, int64_t limit = 0) {
  return {.mesh = Mesh::parse(mesh), .input_shapes = {{"x", {rows, 256}}}, .memory_limit = limit};
}

// After `insert-reshard`, by way of the pass manager.
Module sharded(Module module, const Shape& x) {
  PassManager(Stage::Import, Stage::Shard)
      .run(module, context_for(tuned_cpu_kernels(), {{"x", {DType::F32, x}}}));
  return module;
}

Module with_plan(Module module, const std::string& plan) {
  annotate(module, read_plan(plan, "p.plan", module));
  return module;
}

// The lines of a plan after its `mesh` line.
int64_t annotation_count(const std::string& plan) {
  return std::count(plan.begin() + static_cast<int64_t>(plan.find("mesh @")), plan.end(), '\n') - 1;
}

void expect_same_result(const Program& whole, const Program& planned, const Shape& x) {
  Tensor input(DType::F32, x);
  for (int64_t i = 0; i < input.size(); ++i)
    static_cast<float*>(input.data())[i] = static_cast<float>(i % 7) / 7;
  const auto result_of = [&](Module module) {
    fill_random_weights(module);
    Session session((Model(Program(std::move(module)), {.threads = 1})));
    session.run({{"x", input}});  // so that a state has something in it
    return to_doubles(session.run({{"x", input}})[0]);
  };
  EXPECT_THAT(result_of(planned.module()),
              testing::Pointwise(testing::DoubleNear(1e-3), result_of(whole.module())));
}

TEST(AutoPlan, SplitsALargeBatchAndTheWeightsForASmallOne) {
  const AutoPlan large = auto_plan(mlp(12), on("p=2", 512));
  EXPECT_THAT(large.text, HasSubstr("\nx* = [p, _]\n"));
  EXPECT_EQ(annotation_count(large.text), 1);

  const AutoPlan small = auto_plan(mlp(12), on("p=2", 1));
  const Module module = sharded(small.program.module(), {1, 256});
  EXPECT_EQ(dims_string(*module.value(module.find_value("l7.up")).sharding), "[_, p]");
  EXPECT_EQ(dims_string(*module.value(module.find_value("l7.down")).sharding), "[p, _]");
  EXPECT_LE(annotation_count(small.text), 5) << small.text;
  expect_same_result(mlp(12), small.program, {1, 256});
}

TEST(AutoPlan, SaysWhenSplittingDoesNotPay) {
  const AutoPlan plan = auto_plan(mlp(1, 4), {.mesh = 4, .input_shapes = {{"x", {1, 4}}}});
  EXPECT_THAT(plan.text, HasSubstr("Splitting does not pay"));
  EXPECT_EQ(annotation_count(plan.text), 0);
}

TEST(AutoPlan, GivesTheSameProgramFromItsText) {
  std::vector<const char*> meshes{"p=3", "a=2,b=2"};
  if (!PIROGUE_SLOW_BUILD) meshes.push_back("a=2,b=1,c=2,d=2");  // there, its search takes a minute
  for (const char* mesh : meshes) {
    const AutoPlan plan = auto_plan(mlp(3), on(mesh, 6));
    const Module read = sharded(with_plan(mlp(3).module(), plan.text), {6, 256});
    EXPECT_EQ(print_module(read), print_module(sharded(plan.program.module(), {6, 256})));
    EXPECT_EQ(predict(read, {}).seconds(), plan.seconds);
    EXPECT_LT(plan.seconds, predict(sharded(mlp(3).module(), {6, 256}), {}).seconds() / 2);
    EXPECT_EQ(auto_plan(mlp(3), on(mesh, 6)).text, plan.text);
    expect_same_result(mlp(3), plan.program, {6, 256});
  }
}

TEST(AutoPlan, KeepsTheUsersAnnotations) {
  Program program = mlp(3);
  program.shard("l1.up", Mesh::parse("p=2"), "[p, _]");
  program.shard("x2", Mesh::parse("p=2"), "[_, _]");
  const AutoPlan plan = auto_plan(program, {.input_shapes = {{"x", {512, 256}}}});
  const Module module = sharded(plan.program.module(), {512, 256});
  EXPECT_EQ(dims_string(*module.value(module.find_value("l1.up")).sharding), "[p, _]");
  EXPECT_EQ(dims_string(*module.value(module.find_value("x2")).sharding), "[_, _]");
  EXPECT_LT(plan.seconds, predict(sharded(program.module(), {512, 256}), {}).seconds());
}

TEST(AutoPlan, HonoursAMemoryLimitOrNamesTheLeast) {
  constexpr int64_t kWeights = int64_t{8} * 256 * 1024 * 4;
  const AutoPlan free = auto_plan(mlp(4), on("p=4", 256));
  EXPECT_GT(free.memory, kWeights);
  const AutoPlan limited = auto_plan(mlp(4), on("p=4", 256, kWeights / 2));
  EXPECT_GT(limited.seconds, free.seconds);
  for (const RankMemory& rank : memory_by_rank(sharded(limited.program.module(), {256, 256})))
    EXPECT_LE(rank.peak(), kWeights / 2);

  const std::string error = error_from([] { auto_plan(mlp(4), on("p=4", 256, kWeights / 4)); });
  ASSERT_THAT(error, HasSubstr("mlp.pir: no plan on 4 ranks fits in 2.1 MB a rank: the least"));
  const int64_t least = std::stoll(error.substr(error.rfind('(') + 1));
  // A quarter of the weights, and of the widest activation before and after the GELU, and a little more.
  EXPECT_GT(least, kWeights / 4 + 2 * 256 * 1024);
  EXPECT_LT(least, kWeights / 4 + 4 * 256 * 1024);
  EXPECT_LE(auto_plan(mlp(4), on("p=4", 256, least)).memory, least);
}

TEST(AutoPlan, ChoosesAMeshThatSuitsTheHosts) {
  const Scratch scratch;
  AutoOptions options{.mesh = 8, .input_shapes = {{"x", {64, 256}}}, .memory_limit = 3'000'000};
  // A host has room for one copy of the weights, and the network is too slow for more than the batch.
  options.cluster = scratch.write("c.cluster", "ranks_per_host = 4\nnetwork = 10 MB/s, 1 ms\n");
  const AutoPlan plan = auto_plan(mlp(4), options);
  EXPECT_THAT(plan.text, HasSubstr("mesh @m = [p = 2, q = 4]"));
  EXPECT_LT(plan.seconds, 2e-3);
}

TEST(AutoPlan, PlansLoopsBranchesStatesAndValuesWithManyReaders) {
  std::string readers = "%r0 = assign(%h)\n";
  for (int i = 0; i < 10; ++i) readers += fmt::format("%r{} = multiply(%r{}, %gate)\n", i + 1, i);
  const Program program = Program::parse(R"(program {
    %x = data() {name = "x"} : f32[128, 128]
    %w = parameter() {name = "w"} : f32[128, 128]
    %sum = state() {name = "sum"} : f32[128, 128]
    %gate = sigmoid(%x)
    %zero = full() {shape = [], value = 0, dtype = "i64"}
    %three = full() {shape = [], value = 3, dtype = "i64"}
    %go = less_than(%zero, %three)
    %count, %looped = while(%go, %zero, %x) : i64[], f32[128, 128] do (%i : i64[], %carried : f32[128, 128]) {
      %product = matmul(%carried, %w)
      %next = tanh(%product)
      %j = increment(%i)
      %again = less_than(%j, %three)
      yield(%again, %j, %next)
    }
    %done = equal(%count, %three)
    %h = if(%done) : f32[128, 128] then {
      %a = matmul(%looped, %w)
      yield(%a)
    } else {
      yield(%looped)
    }
    )" + readers + R"(
    %y = add(%sum, %r10)
    set_state(%y) {name = "sum"}
    fetch(%y) {name = "y"}
  })");
  const AutoPlan plan = auto_plan(program, {.mesh = 2});
  // Every op can work on half of the rows.
  EXPECT_NEAR(plan.seconds / predict(sharded(program.module(), {128, 128}), {}).seconds(), 0.5, 0.02);
  expect_same_result(program, plan.program, {128, 128});
}

TEST(AutoPlan, RefusesWhatItCannotPlan) {
  const auto error = [](const AutoOptions& options) {
    return error_from([&] { auto_plan(mlp(1), options); });
  };
  EXPECT_THAT(error({.mesh = 2}),
              HasSubstr("mlp.pir:2: the input 'x' is f32[?, 256], and a plan needs its sizes"));
  EXPECT_THAT(error({}), HasSubstr("needs a mesh or a number of ranks"));
  EXPECT_THAT(error({.mesh = -1}), HasSubstr("number of ranks must be"));
  EXPECT_THAT(error({.mesh = 2, .input_shapes = {{"z", {1}}}}), HasSubstr("there is no input 'z'"));
  EXPECT_THAT(error({.mesh = 2, .input_shapes = {{"x", {1, 3}}}}), HasSubstr("must be f32[?, 256]"));
  const Scratch scratch;
  AutoOptions options = on("p=2", 1);
  options.cluster = scratch.write("c.cluster", "\nlink tp = 1 GB/s, 1 us");
  EXPECT_THAT(error(options), HasSubstr("c.cluster:2: there is a link for 'tp'"));
}

TEST(CostModel, AddsComputeMovesAndFeedingAsDocumented) {
  const Module module = sharded(with_plan(mlp(1).module(),
                                          "mesh @m = [p = 4]\n*.up = [_, p]\n*.out = [_, _]\n"
                                          "*.down = [p, _]\nx? = [_, _]"),
                                {64, 256});
  const Prediction time = predict(module, parse_cluster(R"(flops = 1 GFLOP/s
      memory_bandwidth = 10 GB/s
      op_overhead = 1 us
      io_bandwidth = 2 GB/s
      link = 9 GB/s, 9 us
      link p = 4 GB/s, 5 us)",
                                                        "c"));
  constexpr double kActivation = 64 * 256 * 4;
  // Two products. The GELU is an epilogue, and so is the sum, which reads the residual.
  EXPECT_NEAR(time.compute_seconds, 2 * (1e-6 + 2.0 * 64 * 256 * 256 / 1e9) + kActivation / 10e9, 1e-12);
  // One all-reduce: two rounds of two steps, in each of which a rank gets three quarters of the tensor.
  EXPECT_NEAR(time.move_seconds, 1e-6 + 4 * 5e-6 + 1.5 * kActivation / 4e9, 1e-12);
  EXPECT_NEAR(time.io_seconds, 2 * kActivation / 2e9, 1e-12);
  const RankMemory memory = memory_by_rank(module)[3];
  EXPECT_EQ(memory.weights, 2 * 256 * 256 * 4);
  EXPECT_EQ(memory.working, 3 * kActivation);
}

TEST(PlanFile, MovesAValueForOneReader) {
  const std::string plan = "mesh @m = [p = 2]\nx = [p, _]\nx? for *.wide = [_, _]\n\"x1\" for y = [_, p]";
  const Module module = sharded(with_plan(mlp(1).module(), plan), {4, 256});
  EXPECT_EQ(dims_string(*module.value(ops_named(module, "matmul")[0]->operands[0]).sharding), "[_, _]");
  EXPECT_EQ(dims_string(*module.value(ops_of(module, OpKind::Fetch)[0]->operands[0]).sharding), "[_, p]");
  EXPECT_EQ(dims_string(*module.value(module.find_value("x0")).sharding), "[p, _]");
  expect_same_result(mlp(1), Program(with_plan(mlp(1).module(), plan)), {4, 256});
  EXPECT_THAT(error_from([] { with_plan(mlp(1).module(), "mesh @m = [p = 2]\nx0 for l0.out = [p, _]"); }),
              HasSubstr("p.plan:2: no output or op that gives 'l0.out' reads 'x0'"));
}

TEST(PlanFile, NamesValuesWhateverTheyAreCalled) {
  for (const std::string name : {"a b=c", "w[0]*", "%x", "//x", "mesh", "for", "back\\slash"}) {
    const std::string quoted = to_string(Attribute(name));
    const Program program = Program::parse(fmt::format(R"(program {{
        %{0} = data() {{name = "x"}} : f32[512, 512]
        %w0 = tanh(%{0})
        fetch(%w0) {{name = "y"}}
      }})",
                                                       quoted));
    const Module module = with_plan(program.module(), auto_plan(program, {.mesh = 2}).text);
    EXPECT_TRUE(module.value(module.find_value(name)).sharding) << name;
    EXPECT_FALSE(module.value(module.find_value("w0")).sharding) << name;
  }
}

}  // namespace
}  // namespace pirogue
