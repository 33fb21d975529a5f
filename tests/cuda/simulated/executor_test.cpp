// What the executor asks of the runtime, which only its double can tell.

#include <gmock/gmock.h>

#include <future>

#include "interpreter/compile/model_impl.h"
#include "interpreter/cuda/graphs.h"
#include "kernels/cuda/kernel.h"
#include "passes/pipeline.h"
#include "pirogue/device_tensor.h"
#include "tests/cuda/device/support.h"
#include "tests/cuda/simulated/counts.h"
#include "tests/support/errors.h"

namespace pirogue::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

Inputs rows(int64_t count) { return {{"x", Tensor(DType::F32, {count, 8})}}; }

TEST(GpuExecutor, ReplaysAStaticProgramAsOneGraphARankAndWaitsOnce) {
  const ScopedSetting graphs("PIROGUE_NCCL_GRAPHS");
  for (const int ranks : {1, 4}) {
    use_gpus(ranks);
    Session session{Model(split_mlp(ranks), kOnCuda)};
    for (int run = 0; run < 2; ++run) session.run(rows(3));
    const simulated::Counts run = counts_of([&] { session.run(rows(3)); });
    EXPECT_EQ(run.graph_launches, ranks);
    EXPECT_EQ(run.launches, 0);
    EXPECT_LE(run.host_waits, ranks);
    EXPECT_EQ(run.captures, 0);
    EXPECT_EQ(run.allocations, 0);
  }
}

// Like a decoded token's: small inputs of odd sizes, a kernel that can meet bad data, and states that change
// places.
TEST(GpuExecutor, HasInputsOutputsStatesAndTheFaultInItsOneGraph) {
  Session session{Model(Program::parse(R"(program {
      %table = data() {name = "table"} : f32[3]
      %ids = data() {name = "ids"} : i64[1]
      %last = state() {name = "last"} : f32[1]
      %before = state() {name = "before"} : f32[1]
      %picked = gather(%table, %ids)
      %sum = add(%picked, %before)
      set_state(%last) {name = "before"}
      set_state(%picked) {name = "last"}
      fetch(%sum) {name = "sum"}
      fetch(%picked) {name = "picked"}
    })",
                                       "token.pir"),
                        kOnCuda)};
  const auto inputs = [](int64_t id) {
    return Inputs{{"table", Tensor::of<float>({3}, {1, 10, 100})}, {"ids", Tensor::of<int64_t>({1}, {id})}};
  };
  for (const int64_t id : {0, 1}) session.run(inputs(id));
  const simulated::Counts runs = counts_of([&] {
    expect_close(session.run(inputs(2))[0], Tensor::of<float>({1}, {101}));
    expect_close(session.run(inputs(0))[0], Tensor::of<float>({1}, {11}));
  });
  EXPECT_EQ(runs.graph_launches, 2);
  EXPECT_EQ(runs.host_waits, 2);
  EXPECT_EQ(runs.launches, 0);
  EXPECT_EQ(runs.captures + runs.allocations, 0);
  EXPECT_THAT(failure_of(session, inputs(3)), HasSubstr("token.pir:6: gather"));
}

TEST(GpuExecutor, DrawsFreshRandomNumbersFromOneGraph) {
  const Program program = Program::parse(R"(program {
      %y = uniform() {shape = [6]}
      fetch(%y) {name = "y"}
    })");
  Session on_gpu{Model(program, kOnCuda)};
  Session on_cpu{Model(program)};
  const auto run_both = [&] { expect_close(on_gpu.run({})[0], on_cpu.run({})[0]); };
  for (int run = 0; run < 2; ++run) run_both();
  const simulated::Counts runs = counts_of([&] {
    for (int run = 0; run < 3; ++run) run_both();
  });
  EXPECT_EQ(runs.graph_launches, 3);
  EXPECT_EQ(runs.launches + runs.captures + runs.bytes_to_device, 0);
}

TEST(GpuExecutor, StagesOnlyLargeTensorsOutsideTheGraphAndThoseInParts) {
  Session session{Model(Program::parse(R"(program {
      %large = data() {name = "large"} : u8[5000000]
      %small = data() {name = "small"} : f32[3]
      %y = exp(%small)
      fetch(%large) {name = "copy"}
      fetch(%y) {name = "y"}
    })"),
                        kOnCuda)};
  const Inputs inputs = {{"large", Tensor(DType::U8, {5000000})}, {"small", Tensor(DType::F32, {3})}};
  for (int run = 0; run < 2; ++run) session.run(inputs);
  const simulated::Counts run = counts_of([&] { session.run(inputs); });
  EXPECT_EQ(run.launches, 2 + 2);
  EXPECT_EQ(run.bytes_to_device, 5000000);
  EXPECT_EQ(run.bytes_to_host, 5000000);
  EXPECT_EQ(run.graph_launches, 1);
  EXPECT_EQ(run.host_waits, 1);
}

TEST(GpuExecutor, KeepsDeviceTensorsOffTheHostAndAllocatesNothingWhenWarm) {
  const ScopedSetting graphs("PIROGUE_NCCL_GRAPHS");
  for (const int ranks : {1, 2}) {
    use_gpus(ranks);
    Session session{Model(split_mlp(ranks), kOnCuda)};
    DeviceTensor x(Tensor(DType::F32, {3, 8}));
    const auto step = [&] { x = run_on_device(session, {{"x", x}})[0]; };
    for (int run = 0; run < 2; ++run) step();
    const simulated::Counts run = counts_of(step);
    EXPECT_EQ(run.graph_launches, ranks);
    EXPECT_EQ(run.launches, ranks + 1);  // each rank's copy of the input, and one of the output
    EXPECT_EQ(run.captures + run.allocations, 0);
    EXPECT_EQ(run.bytes_to_device, 0);
    EXPECT_EQ(run.bytes_to_host, ranks > 1 ? ranks * sizeof(int32_t) : 0);  // the exchange's progress
  }
}

TEST(GpuExecutor, KeepsTheGraphsOfPlansThatTakeTurns) {
  Session session{Model(split_mlp(1), kOnCuda)};
  for (const int64_t count : {40, 1, 40, 1}) session.run(rows(count));
  const simulated::Counts runs = counts_of([&] {
    for (const int64_t count : {40, 1, 40, 1}) session.run(rows(count));
  });
  EXPECT_EQ(runs.captures, 0);
  EXPECT_EQ(runs.graph_launches, 4);
  EXPECT_EQ(runs.allocations, 0);
}

// The libraries wait for the whole GPU as their handles go, which the runtime's double refuses in a capture.
TEST(GpuExecutor, EndsASessionWithoutSpoilingAnotherThreadsCapture) {
  for (const char* op : {"matmul", "conv2d"}) {
    const Program program = Program::parse(fmt::format(R"(program {{
        %x = data() {{name = "x"}} : f32[2, 2, 2, 2]
        %y = {}(%x, %x)
        fetch(%y) {{name = "y"}}
      }})",
                                                       op));
    auto session = std::make_unique<Session>(Model(program, kOnCuda));
    session->run({{"x", Tensor(DType::F32, {2, 2, 2, 2})}});
    const cuda::Stream stream = cuda::make_stream();
    std::future<void> ending;
    EXPECT_NO_THROW(cuda::capture(stream.get(), [&] {
      ending = std::async(std::launch::async, [&] { session.reset(); });
      ending.wait_for(std::chrono::milliseconds(100));
    })) << op;
  }
}

Program with_weight(const std::string& mesh, int64_t size) {
  Program program = Program::parse(mesh + fmt::format(R"( program {{
      %x = data() {{name = "x"}} : i64[?] @m[p]
      %w = parameter() {{name = "w"}} : f32[{}] @m[_]
      %y = gather(%w, %x)
      fetch(%y) {{name = "y"}}
    }})",
                                                      size),
                                   "big.pir");
  program.set_weight("w", Tensor(DType::F32, {size}));
  return program;
}

TEST(GpuExecutor, UploadsAWeightOnceForAllPlansSessionsAndRanksOfAGpu) {
  constexpr int64_t kBytes = 1 << 20;
  use_gpus(2);
  const size_t before = simulated::allocated_bytes(1);
  const simulated::Counts counts = counts_of([&] {
    const Model model(with_weight("mesh @m = [p = 4]", kBytes / 4), kOnCuda);
    for (const int64_t count : {4, 8}) Session(model).run({{"x", Tensor(DType::I64, {count})}});
    EXPECT_EQ((simulated::allocated_bytes(1) - before) / kBytes, 1);
  });
  EXPECT_EQ(counts.bytes_to_device / kBytes, 2);
  EXPECT_EQ(simulated::allocated_bytes(1), before);
}

TEST(GpuExecutor, KeepsAValueOfDynamicShapeOnTheGpuBetweenKernels) {
  Session session{Model(Program::parse(R"(program {
      %x = data() {name = "x"} : f32[1000]
      %shape = data() {name = "shape"} : i64[2]
      %a = reshape(%x, %shape)
      %b = softmax(%a)
      %c = add(%b, %a)
      %y = sum(%c)
      fetch(%y) {name = "y"}
    })"),
                        kOnCuda)};
  const Inputs inputs = {{"x", Tensor(DType::F32, {1000})}, {"shape", Tensor::of<int64_t>({2}, {10, 100})}};
  expect_close(session.run(inputs)[0], Tensor::of<float>({}, {10}));
  const simulated::Counts run = counts_of([&] { session.run(inputs); });
  EXPECT_EQ(run.bytes_to_host, 2 * sizeof(int64_t));  // the shape; the output is packed by a kernel
  EXPECT_EQ(run.host_waits, 2);
}

TEST(GpuExecutor, MovesIndependentWorkUpBesideAnExchange) {
  Module module = Program::parse(R"(mesh @m = [p = 2]
    program {
      %x = data() {name = "x"} : f32[4] @m[p]
      %all = reshard(%x) : f32[4] @m[_]
      %a = exp(%all) : f32[4] @m[_]
      %b = sin(%x)
      %c = cos(%a) : f32[4] @m[_]
      fetch(%c) {name = "c"}
      fetch(%b) {name = "b"}
    })")
                      .module();
  PassManager(Stage::Import, Stage::Partition).run(module, context_for(reference_kernels(), {}));
  overlap_exchanges(module, {.target = {.overlaps_exchanges = true}});
  Strings names;
  for (const Op& op : module.body.ops) names.push_back(op.name);
  EXPECT_THAT(names, ElementsAre("data", "all_gather", "sin", "await", "exp", "cos", "fetch", "fetch"));
}

// The executor has no other way to run an op, so AnySharding.OfEveryOp proves that these kernels bind.
TEST(GpuExecutor, HasAKernelForEveryOpButTheHostsOwnAndThoseWhoseSizesDependOnData) {
  Strings on_host;
  for (const OpDef& op : all_ops()) {
    if (op.is_structural() || op.has(kCommunication) || op.has(kView) || op.has(kInternal) ||
        op.has(kStandsForWeight))
      continue;
    if (op.name != "constant" && op.expand == nullptr && op.draw == nullptr && !op.has(kRunsOnHost) &&
        !cuda::device_kernels().has(op.name))
      on_host.push_back(op.name);
  }
  EXPECT_THAT(on_host, ElementsAre("array_length", "array_read", "array_to_tensor", "array_write",
                                   "collect_fpn_proposals", "create_array", "distribute_fpn_proposals",
                                   "generate_proposals", "masked_select", "matrix_nms", "multiclass_nms3",
                                   "nms", "nonzero", "reindex_graph", "repeat_interleave_with_tensor_index",
                                   "to_selected_rows", "unique", "unique_consecutive", "viterbi_decode"));
}

TEST(GpuErrors, SayThatThereIsNoDriverOrNoGpu) {
  const auto compile = [] { const Model model(split_mlp(1), kOnCuda); };
  simulated::set_machine({.has_driver = false});
  EXPECT_EQ(error_from(compile), "cannot run on CUDA: this machine has no NVIDIA driver");
  simulated::set_machine({.devices = 0});
  EXPECT_THAT(error_from(compile), HasSubstr("the NVIDIA driver finds no GPU"));
}

TEST(GpuErrors, GiveTheSizesWhenTheWeightsDoNotFit) {
  simulated::set_machine({.memory_bytes = 2 << 20});
  Session session{Model(with_weight("mesh @m = [p = 1]", 3 << 18), kOnCuda)};
  EXPECT_THAT(
      failure_of(session, {{"x", Tensor(DType::I64, {1})}}),
      AllOf(HasSubstr("GPU 0 (Simulated GPU) has too little memory for %w, one of rank 0's 3.0 MiB of "
                      "weights: that takes 3.0 MiB, and "),
            HasSubstr("of its 2.0 MiB are free")));
}

TEST(GpuErrors, GiveTheSizesWhenARunDoesNotFitAndLeaveTheSessionUsable) {
  simulated::set_machine({.memory_bytes = 2 << 20});
  Session session{Model(Program::parse(R"(program {
      %x = data() {name = "x"} : f32[?]
      %times = data() {name = "times"} : i64[1]
      %y = tile(%x, %times)
      fetch(%y) {name = "y"}
    })",
                                       "tile.pir"),
                        kOnCuda)};
  const auto inputs = [](int64_t size, int64_t times) {
    return Inputs{{"x", Tensor(DType::F32, {size})}, {"times", Tensor::of<int64_t>({1}, {times})}};
  };
  EXPECT_THAT(failure_of(session, inputs(1 << 20, 1)),
              HasSubstr("rank 0's inputs and outputs: that takes 4.0 MiB"));
  EXPECT_THAT(failure_of(session, inputs(4, 1 << 20)),
              AllOf(HasSubstr("tile.pir:4: tile: GPU 0"), HasSubstr("that takes 16.0 MiB")));
  expect_close(session.run(inputs(4, 2))[0], Tensor(DType::F32, {8}));
}

}  // namespace
}  // namespace pirogue::testing
