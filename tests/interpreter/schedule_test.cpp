// What a schedule saves and costs, and in what order the stages work.

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "interpreter/compile/executable.h"
#include "ir/host_tensor.h"
#include "pirogue/pirogue.h"
#include "tests/generators/random.h"
#include "tests/support/errors.h"
#include "tests/support/ops_named.h"

namespace pirogue::testing {
namespace {

using ::testing::HasSubstr;

constexpr int64_t kLayers = 12;

// Of `kLayers` layers, shared out over stages that each have `ranks` for the batch.
struct Perceptron {
  int64_t width = 128;
  int64_t rows = 64;
  int ranks = 1;
  int stages = 1;

  Mesh mesh_of(int stage) const {
    std::vector<int> own(ranks);
    std::iota(own.begin(), own.end(), stage * ranks);
    return Mesh({{"dp", ranks}}, own, fmt::format("s{}", stage));
  }

  Program forward() const {
    Random random(1);
    Builder b;
    Expr x = b.input("x", DType::F32, {kDynamic, width}).shard(mesh_of(0), "[dp, _]");
    for (int layer = 0; layer < kLayers; ++layer) {
      const Mesh mesh = mesh_of(static_cast<int>(int64_t{layer} * stages / kLayers));
      const Expr weight = b.parameter(fmt::format("w{}", layer),
                                      random_tensor(random, {DType::F32, {width, width}}, -0.25, 0.25));
      const Expr bias = b.parameter(fmt::format("b{}", layer), Tensor(DType::F32, {width}));
      x = tanh(matmul(x, weight.shard(mesh, "[_, _]")).named(fmt::format("product{}", layer)) + bias)
              .named(fmt::format("layer{}", layer));
    }
    b.output("loss", mean(x * x));
    return b.build();
  }

  Program step(const Schedule& schedule) const {
    Program program = minimize(forward(), "loss");
    program.set_schedule(schedule);
    return program;
  }

  // Of the first rank.
  struct Needs {
    double bytes;
    double memory;
  };

  Needs needs(const Schedule& schedule) const {
    Session session(Model(step(schedule), {.threads = 1}));
    session.run({{"x", Tensor(DType::F32, {rows, width})}});
    return {static_cast<double>(session.bytes_received()[0]), static_cast<double>(session.memory_bytes()[0])};
  }

  Module program_of(int rank, const Schedule& schedule, bool prefetches = false) const {
    Module module = step(schedule).module();
    PassContext context = context_for(tuned_cpu_kernels(), {{"x", {DType::F32, {rows, width}}}});
    context.rank = rank;
    context.target.prefetches = prefetches;
    run_passes(Stage::Import, Stage::Optimize, module, context);
    return module;
  }
};

// The formulas of docs/scaling.md. The first layer needs its weight only once, and small ones are gathered
// once.
TEST(Zero, HoldsAndMovesWhatItsFormulasSay) {
  const Perceptron net{.width = 512, .rows = 32, .ranks = 4};
  const double parameters = kLayers * 4 * 512 * 513, w = parameters * 3 / 4, layer = parameters / kLayers;
  const auto expect = [&](int zero, int micro_batches, double bytes, double memory) {
    const Perceptron::Needs needs = net.needs({.micro_batches = micro_batches, .zero = zero});
    EXPECT_NEAR(needs.bytes, bytes, 0.02 * bytes) << zero << " " << micro_batches;
    EXPECT_LT(needs.memory, memory + 5 * layer) << zero << " " << micro_batches;
  };
  expect(0, 1, 2 * w, 3 * parameters);
  expect(1, 1, 2 * w, 1.5 * parameters);
  expect(1, 4, 2 * w, 2.5 * parameters);
  expect(2, 8, 9 * w, 1.75 * parameters);
  expect(3, 1, (3 - 2.0 / kLayers) * w, 0.75 * parameters);
  expect(3, 4, 4 * (3 - 2.0 / kLayers) * w, parameters);
}

TEST(Zero, ReducesSmallGradientsTogetherAndOthersDuringTheBackwardPass) {
  const Module small = Perceptron{.width = 32, .ranks = 2}.program_of(0, {.zero = 1});
  EXPECT_EQ(ops_named(small, "reduce_scatter").size(), 1);
  const Module large = Perceptron{.width = 512, .ranks = 2}.program_of(0, {.zero = 1});
  const std::vector<const Op*> reductions = ops_named(large, "reduce_scatter");
  ASSERT_EQ(reductions.size(), kLayers + 1);
  const auto awaits_first = [&](const Op& op) {
    return op.is(OpKind::Await) && op.operands.back() == reductions[0]->results[0];
  };
  const Op* await = std::find_if(reductions[0], &large.body.ops.back(), awaits_first);
  EXPECT_TRUE(std::any_of(reductions[0], await, [](const Op& op) { return op.def->has(kSumsProducts); }));
}

TEST(Zero, GathersTheNextWeightWhileOneIsInUse) {
  const Module module = Perceptron{.ranks = 2}.program_of(0, {.zero = 3}, true);
  std::string order;
  for (const Op& op : module.body.ops) {
    if (op.name == "all_gather" && module.type(op.results[0]).size() == 128 * 128) order += 'g';
    if (op.def->has(kSumsProducts)) order += 'p';
  }
  EXPECT_THAT(order, ::testing::StartsWith("ggpgpgpgp"));
}

TEST(Recomputation, SavesWhatItNames) {
  const Perceptron net{.width = 16, .rows = 4096};
  const double layer = 4096 * 16 * 4, all = net.needs({}).memory;
  EXPECT_LT(net.needs({.recompute = {"layer[02468]", "product[02468]"}}).memory, all - 3.5 * layer);
  EXPECT_LT(net.needs({.recompute = {"*"}}).memory, all - 4 * layer);
}

TEST(Pipeline, MemoryGrowsWithTheMicroBatchesUnderGPipeAlone) {
  const auto memory = [](int count, Schedule::Order order) {
    const Perceptron net{.width = 16, .rows = int64_t{256} * count, .stages = 3};
    return net.needs({.micro_batches = count, .order = order}).memory -
           static_cast<double>(net.rows * 16 * 4);
  };
  EXPECT_LT(memory(16, Schedule::Order::OneForwardOneBackward),
            1.05 * memory(4, Schedule::Order::OneForwardOneBackward));
  EXPECT_GT(memory(16, Schedule::Order::GPipe), 2.5 * memory(4, Schedule::Order::GPipe));
}

// F where a micro-batch begins its forward pass, and B where it is through its backward pass.
std::string passes_of(int stage, Schedule::Order order) {
  const Module module = Perceptron{.stages = 3}.program_of(stage, {.micro_batches = 5, .order = order});
  std::string passes;
  for (const Op& op : module.body.ops) {
    if (!op.def->has(kSumsProducts)) continue;
    const Shape& shape = module.type(op.results[0]).shape;
    passes += shape[shape.size() - 2] == 128 ? 'W' : 'x';
  }
  // A stage has four layers. A backward pass has a product for each weight, and one for each input but the
  // first's.
  for (size_t at = 0; at < passes.size(); ++at) {
    const bool is_forward = passes.substr(at, 4) == "xxxx";
    passes.replace(at, is_forward ? 4 : stage == 0 ? 7 : 8, is_forward ? "F" : "B");
  }
  return passes;
}

TEST(Pipeline, StagesFollowTheSchedule) {
  EXPECT_EQ(passes_of(0, Schedule::Order::OneForwardOneBackward), "FFFBFBFBBB");
  EXPECT_EQ(passes_of(1, Schedule::Order::OneForwardOneBackward), "FFBFBFBFBB");
  EXPECT_EQ(passes_of(2, Schedule::Order::OneForwardOneBackward), "FBFBFBFBFB");
  for (const int stage : {0, 2}) EXPECT_EQ(passes_of(stage, Schedule::Order::GPipe), "FFFFFBBBBB");
}

TEST(Pipeline, StagesOverlapHoweverTheirOpsAreWritten) {
  const Mesh first({{"d", 1}}, {0}, "s0"), second({{"d", 1}}, {1}, "s1");
  Builder b;
  const Expr w0 = b.parameter("w0", DType::F32, {64, 64}).shard(first, "[_, _]"),
             w1 = b.parameter("w1", DType::F32, {64, 64}).shard(second, "[_, _]");
  std::vector<Expr> parts =
      split(b.input("x", DType::F32, {192, 64}).shard(first, "[_, _]"), {64, 64, 64}, 0);
  for (int layer = 0; layer < 2; ++layer) {
    for (Expr& part : parts) part = matmul(part, w0);
  }
  for (size_t i = parts.size(); i-- > 0;) parts[i] = matmul(parts[i], w1);
  b.output("y", concat(parts, 0));
  Module module = b.build().module();
  run_passes(Stage::Import, Stage::Shard, module, context_for(reference_kernels(), {}));
  std::string order;
  for (const Op& op : module.body.ops) {
    if (op.name == "matmul") order += module.value(op.results[0]).sharding->mesh->name().back();
  }
  EXPECT_EQ(order, "001001001");
}

TEST(MicroBatches, LeaveEachRowOnItsRank) {
  Builder b(Mesh::parse("dp=2"));
  b.output("y", matmul(b.input("x", DType::F32, {6, 1}).shard("[dp, _]"),
                       b.parameter("w", Tensor::of<float>({1, 1}, {2}))));
  Program program = b.build();
  program.set_schedule({.micro_batches = 2});
  Session session{Model(program)};
  EXPECT_EQ(to_doubles(session.run({{"x", Tensor::of<float>({6, 1}, {1, 2, 3, 4, 5, 6})}})[0]),
            (Floats{2, 4, 6, 8, 10, 12}));
  EXPECT_EQ(session.bytes_received(), (Ints{0, 0}));
}

TEST(MicroBatches, AddTermsOf16BitsInF32) {
  Builder b;
  b.output("y", sum(b.input("x", DType::F16, {4})));
  Program program = b.build();
  program.set_schedule({.micro_batches = 2});
  const Tensor x = converted(Tensor::of<float>({4}, {60000, 60000, -60000, -59904}), DType::F16);
  EXPECT_EQ(to_doubles(Session(Model(program)).run({{"x", x}})[0]), Floats{96});
}

TEST(Schedule, IsSavedWithTheProgramAndChecked) {
  const Schedule schedule{3, Schedule::Order::GPipe, 2, {"layer1"}};
  EXPECT_EQ(Program::parse(Perceptron{}.step(schedule).text()).schedule(), schedule);
  Program step = Perceptron{}.step({});
  step.apply_plan(R"(schedule {micro_batches = 3, order = "gpipe", zero = 2, recompute = ["layer1"]})");
  EXPECT_EQ(step.schedule(), schedule);
  EXPECT_THAT(error_from([&] { step.set_schedule({.recompute = {"layr1"}}); }),
              HasSubstr("no value to recompute matches 'layr1'"));
  EXPECT_THAT(error_from([&] { step.set_schedule({.micro_batches = 0}); }),
              HasSubstr("from 1 to 4096, not 0"));
  EXPECT_THAT(error_from([&] { step.apply_plan("\nschedule {zero = 4}", "p"); }),
              ::testing::AllOf(HasSubstr("p:2"), HasSubstr("from 0 to 3")));
}

TEST(MixtureOfExperts, DropsNoTokenAndMovesOnlyTheirRows) {
  constexpr int64_t kTokens = 512, kWidth = 256, kExperts = 8, kHidden = 64;
  Random random(3);
  Program program = Program::load(PIROGUE_SOURCE_DIR "/examples/mixture_of_experts.pir");
  const auto noise = [&](const Shape& shape) {
    Tensor tensor(DType::F32, shape);
    for (float& value : tensor.values<float>())
      value = static_cast<float>(random.between(-9999, 9999)) / 1e5F;
    return tensor;
  };
  const Tensor router = noise({kWidth, kExperts}), up = noise({kExperts, kWidth, kHidden}),
               down = noise({kExperts, kHidden, kWidth});
  for (const auto& [name, weight] : {std::pair("router", router), {"up", up}, {"down", down}})
    program.set_weight(name, weight);
  Session session{Model(program)};
  const auto times = [](const Floats& row, const float* matrix, int64_t columns) {
    Floats product(columns);
    for (size_t i = 0; i < row.size(); ++i) {
      for (int64_t j = 0; j < columns; ++j) product[j] += row[i] * matrix[i * columns + j];
    }
    return product;
  };
  for (const bool is_crowded : {false, true}) {
    Tensor x = noise({kTokens, kWidth});
    // Every token then likes the first expert best.
    for (int64_t i = 0; is_crowded && i < x.size(); ++i)
      x.values<float>()[i] += router.values<float>()[i % kWidth * kExperts];
    const Floats y = to_doubles(session.run({{"x", x}})[0]);
    for (int64_t token = 0; token < kTokens; token += 17) {
      const Floats row(x.values<float>().begin() + token * kWidth,
                       x.values<float>().begin() + (token + 1) * kWidth);
      const Floats scores = times(row, router.values<float>().data(), kExperts);
      Ints order(kExperts);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::sort(order, std::greater(), [&](int64_t expert) { return scores[expert]; });
      Floats expected(kWidth);
      for (const int which : {0, 1}) {
        Floats hidden = times(row, up.values<float>().data() + order[which] * kWidth * kHidden, kHidden);
        for (double& value : hidden)
          value = std::max(value, 0.0) / (1 + std::exp(scores[order[1 - which]] - scores[order[which]]));
        std::ranges::transform(
            expected, times(hidden, down.values<float>().data() + order[which] * kHidden * kWidth, kWidth),
            expected.begin(), std::plus());
      }
      EXPECT_THAT(std::span(y).subspan(token * kWidth, kWidth),
                  ::testing::Pointwise(::testing::DoubleNear(1e-6), expected))
          << token;
    }
    // Two experts for each token, there and back, three times in four on another rank. The routing is three
    // tables of 3 KiB a rank.

    const Ints received = session.bytes_received();
    EXPECT_LT(std::accumulate(received.begin(), received.end(), 0.0),
              1.1 * (2 * 2 * kTokens * kWidth * 4 * 0.75 + 3 * 4 * 3072));
  }
}

}  // namespace
}  // namespace pirogue::testing
