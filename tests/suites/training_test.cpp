#include <gmock/gmock.h>

#include <array>
#include <cmath>

#include "ir/attribute.h"
#include "ir/host_tensor.h"
#include "pirogue/pirogue.h"
#include "tests/suites/tested_device.h"
#include "tests/support/errors.h"
#include "tests/support/scratch.h"

namespace pirogue::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;

Tensor wavy(const Shape& shape, double phase, double size = 0.5) {
  Tensor tensor(DType::F32, shape);
  for (float& value : tensor.values<float>())
    value = static_cast<float>(size * std::sin(phase += 1.7 + phase / 64 - std::floor(phase / 64)));
  return tensor;
}

Session training(const Builder& b, const TrainOptions& options) {
  return Session(Model(minimize(b.build(), "loss", options), on_tested_device()));
}

// The loss w . x has the gradient x, which is (3, -4) and then (1, 2), and w starts as (1, 2).
Floats after_two_steps(TrainOptions options) {
  Builder b(Mesh::parse("p=2"));
  b.output("loss", sum(b.parameter("w", Tensor::of<float>({2}, {1, 2})) *
                       b.input("x", DType::F32, {2}).shard("[p]")));
  Session session = training(b, options);
  EXPECT_EQ(to_doubles(session.run({{"x", Tensor::of<float>({2}, {3, -4})}})[0]), Floats{-5});
  session.run({{"x", Tensor::of<float>({2}, {1, 2})}});
  return to_doubles(session.state("w"));
}

// The values of Adam are PyTorch's, and the others are worked by hand.
TEST(Training, StepsAsTheFormulasSay) {
  const auto expect = [](const char* optimizer, double clip_norm, const Floats& expected) {
    EXPECT_THAT(after_two_steps({.optimizer = Optimizer::parse(optimizer), .clip_norm = clip_norm}),
                Pointwise(DoubleNear(1e-5), expected))
        << optimizer;
  };
  expect("sgd:lr=0.1", 0, {0.6, 2.2});
  expect("sgd:lr=0.1", 2.5, {0.75, 2});
  expect("sgd:lr=0.1,weight_decay=1", 0, {0.44, 1.78});
  expect("momentum:lr=0.1,momentum=0.5", 0, {0.45, 2.4});
  expect("momentum:lr=0.1,momentum=0.5,nesterov", 0, {0.325, 2.4});
  expect("adam:lr=0.1", 0, {0.812894, 2.126634});
  expect("adamw:lr=0.1,weight_decay=0.5", 0, {0.720394, 1.926634});
}

struct Task {
  std::function<void(Builder&, const std::function<Expr(Expr, const char*)>& on)> build;
  Inputs inputs;
};

// Tied weights, a weight that is split after a reshape, a split vocabulary, dropout, and rows that do not
// count.
Task language_task() {
  const auto build = [](Builder& b, const std::function<Expr(Expr, const char*)>& on) {
    const Expr table = on(b.parameter("table", wavy({11, 6}, 0)), "[tp, _]");
    Expr x = embedding(on(b.input("ids", DType::I64, {kDynamic, 3}), "[dp, _]"), table);
    const Expr fused = on(reshape(b.parameter("fused", wavy({6, 18}, 1)), {6, 3, 3, 2}), "[_, _, tp, _]");
    const auto project = [&](int which) { return einsum("bte,ehd->bthd", {x, select(fused, 1, which)}); };
    x = x + dropout(reshape(attention(project(0), project(1), project(2), true), {0, 3, 6}), 0.25);
    x = gelu(layer_norm(x, b.parameter("gain", wavy({6}, 2, 2)), b.parameter("shift", wavy({6}, 3))));
    b.output("loss", mean(cross_entropy(matmul(x, table, false, true),
                                        b.input("labels", DType::I64, {kDynamic, 3}))));
  };
  return {build,
          {{"ids", Tensor::of<int64_t>({4, 3}, {1, 1, 10, 0, 5, 7, 2, 9, 9, 3, 4, 1})},
           {"labels", Tensor::of<int64_t>({4, 3}, {1, 10, -100, 5, -100, -100, 9, 9, 0, 4, 1, 6})}}};
}

// Batch statistics, pooling, and convolutions with strides and groups.
Task image_task() {
  const auto build = [](Builder& b, const std::function<Expr(Expr, const char*)>& on) {
    Expr x = on(b.input("x", DType::F32, {5, 3, 9, 9}), "[dp, _, _, _]");
    x = b.op("conv2d", {x, on(b.parameter("first", wavy({18, 3, 3, 3}, 0)), "[tp, _, _, _]")},
             {{"paddings", {1, 1}}});
    const auto ones = [&](const char* name) {
      return b.parameter(name, Tensor::of({18}, std::vector<float>(18, 1)));
    };
    x = tanh(b.op("batch_norm", {x, ones("mean"), ones("variance"), ones("gain"), ones("shift")},
                  {{"is_test", false}}));
    x = b.op("conv2d", {x, b.parameter("depthwise", wavy({18, 1, 3, 3}, 1))},
             {{"paddings", {1, 1}}, {"strides", {2, 2}}, {"groups", 18}});
    x = b.op("conv2d", {x, b.parameter("plain", wavy({20, 18, 3, 3}, 2, 0.1))}, {{"paddings", {1, 1}}});
    x = b.op("pool2d", {x},
             {{"kernel_size", {3, 3}}, {"strides", {1, 1}}, {"pooling_type", std::string("max")}});
    x = b.op("conv2d", {x, b.parameter("last", wavy({4, 20, 2, 2}, 3, 0.1))},
             {{"strides", {2, 2}}, {"paddings", {1, 1}}});
    b.output("loss", mean(x * x));
  };
  return {build, {{"x", wavy({5, 3, 9, 9}, 4)}}};
}

Session session_for(const Task& task, const std::string& mesh, const std::string& optimizer,
                    bool is_plain = false) {
  Builder b(Mesh::parse(mesh));
  task.build(b, [](const Expr& value, const char* dims) { return value.shard(dims); });
  const Program step = minimize(
      b.build(), "loss",
      {.optimizer = Optimizer::parse(optimizer), .clip_norm = optimizer == "momentum:lr=0.1" ? 0.5 : 0});
  return Session(Model(step, is_plain ? CompileOptions{.reference_kernels = true} : on_tested_device()));
}

void expect_same_states(const Session& actual, const Session& expected, double tolerance) {
  ASSERT_EQ(actual.state_names(), expected.state_names());
  for (const std::string& name : expected.state_names()) {
    EXPECT_EQ(actual.state(name).shape(), expected.state(name).shape()) << name;
    EXPECT_THAT(to_doubles(actual.state(name)),
                Pointwise(DoubleNear(tolerance), to_doubles(expected.state(name))))
        << name;
  }
}

TEST(Training, GivesTheOneDeviceResultOnAnyMesh) {
  for (const Task& task : {language_task(), image_task()}) {
    for (const char* optimizer : {"sgd:lr=0.1", "momentum:lr=0.1"}) {
      Session plain = session_for(task, "dp=1,tp=1", optimizer, true);
      const double first = to_doubles(plain.run(task.inputs)[0])[0];
      EXPECT_NE(to_doubles(plain.run(task.inputs)[0])[0], first);
      const std::array meshes = {"dp=2,tp=2", "dp=3,tp=1", "dp=1,tp=1"};
      for (const char* mesh : std::span(meshes).first(tested_share(3))) {
        SCOPED_TRACE(std::string(optimizer) + " on " + mesh);
        Session sharded = session_for(task, mesh, optimizer);
        EXPECT_NEAR(to_doubles(sharded.run(task.inputs)[0])[0], first, 1e-5);
        sharded.run(task.inputs);
        expect_same_states(sharded, plain, 2e-5);
      }
    }
  }
}

TEST(Training, ResumesBitForBitAndOnAnyMesh) {
  const Scratch scratch;
  const std::string path = scratch.folder() + "/state.safetensors";
  const Task task = language_task();
  Session first = session_for(task, "dp=2,tp=2", "adamw");
  first.set_seed(7);
  first.run(task.inputs);
  first.set_state("extra.row", Tensor::of<int32_t>({1}, {42}));
  first.save_state(path);
  EXPECT_EQ(read_safetensors(path).at("fused").shape(), (Shape{6, 18}));
  EXPECT_EQ(to_doubles(read_safetensors(path).at("fused")), to_doubles(first.state("fused")));

  Session same = session_for(task, "dp=2,tp=2", "adamw"), other = session_for(task, "dp=1,tp=3", "adamw");
  same.load_state(path);
  other.run(task.inputs);
  other.load_state(path);
  expect_same_states(other, first, 0);
  const double next = to_doubles(first.run(task.inputs)[0])[0];
  EXPECT_EQ(to_doubles(same.run(task.inputs)[0])[0], next);
  EXPECT_NEAR(to_doubles(other.run(task.inputs)[0])[0], next, 1e-5);
  expect_same_states(same, first, 0);

  first.reset_state();
  EXPECT_EQ(to_doubles(first.state("fused")), to_doubles(wavy({6, 18}, 1)));
  EXPECT_THAT(error_from([&] { session_for(task, "dp=1,tp=1", "sgd").load_state(path); }),
              HasSubstr("which is no state of this program"));
  EXPECT_THAT(error_from([&] { session_for(task, "dp=1,tp=1", "momentum").load_state(path); }),
              HasSubstr("it lacks the state 'table.velocity'"));
  EXPECT_THAT(error_from([&] {
                first.set_state("fused", wavy({18, 6}, 0));
              }),
              HasSubstr("is f32[6, 18], not f32[18, 6]"));
}

TEST(Training, KeepsRunningStatisticsOfTheWholeBatch) {
  Builder b(Mesh::parse("p=2"));
  const auto one = [&](const char* name) { return b.parameter(name, Tensor::of<float>({1}, {1})); };
  const Expr x = b.input("x", DType::F32, {3, 1}).shard("[p, _]");
  b.output("loss", sum(b.op("batch_norm", {x, one("mean"), one("variance"), one("gain")},
                            {{"is_test", false}, {"momentum", 0.5}})));
  Session session = training(b, {});
  session.run({{"x", Tensor::of<float>({3, 1}, {0, 3, 6})}});
  EXPECT_EQ(to_doubles(session.state("mean")), Floats{2});
  EXPECT_NEAR(to_doubles(session.state("variance"))[0], 3.5, 1e-6);
}

TEST(Training, TakesItsRateAtRunTimeAndLeavesFrozenParametersAlone) {
  Builder b;
  b.output("loss", b.parameter("head.w", Tensor::of<float>({}, {2})) *
                       b.parameter("body.w", Tensor::of<float>({}, {3})));
  Session session = training(
      b, {.optimizer = Optimizer::parse("sgd"), .parameters = {"head.*"}, .learning_rate_input = "lr"});
  session.run({{"lr", Tensor::of<float>({}, {0.5})}});
  EXPECT_EQ(to_doubles(session.run({{"lr", Tensor::of<float>({}, {0})}})[0]), Floats{1.5});
  EXPECT_THAT(error_from([&] { session.state("body.w"); }), HasSubstr("there is no state 'body.w'"));
}

// In bf16, 1 - 0.001 would be 1.
TEST(Training, KeepsSmallStepsOfNarrowWeightsThatTheProgramWidens) {
  Builder b;
  const Expr w = b.parameter("w", converted(Tensor::of<float>({2, 1}, {1, 1}), DType::BF16));
  b.output("loss", sum(cast(transpose(reshape(w, {1, 2}), {1, 0}), DType::F32)));
  Session session = training(b, {.optimizer = Optimizer::parse("sgd")});
  session.run({});
  EXPECT_NEAR(to_doubles(session.run({})[0])[0], 1.998, 1e-6);
}

TEST(Training, RefusesWhatWouldGoWrongUnseen) {
  Builder b;
  b.output("loss", sum(b.op("sqrt", {b.parameter("w", Tensor(DType::F32, {2}))})));
  EXPECT_THAT(
      error_from([&] {
        Session(Model(minimize(b.build(), "loss"), on_tested_device({.precision = Precision::F16}))).run({});
      }),
      HasSubstr("use bf16"));

  // The loss is 0, and its gradient infinite.
  const Scratch scratch;
  Session session = training(b, {});
  session.run({});
  EXPECT_THAT(error_from([&] { session.save_state(scratch.path("s.safetensors")); }),
              HasSubstr("the state 'w': it holds NaN"));
  EXPECT_EQ(scratch.file_count(), 0);
}

TEST(Training, StopsAtALossThatIsNotFinite) {
  Builder b(Mesh::parse("p=2"));
  b.output("loss", sum(b.parameter("w", Tensor::of<float>({2}, {1, 2})) *
                       b.input("x", DType::F32, {2}).shard("[p]")));
  Session session = training(b, {});
  EXPECT_THAT(error_from([&] {
                session.run({{"x", Tensor::of<float>({2}, {1, NAN})}});
              }),
              HasSubstr("the loss is not finite"));
  EXPECT_EQ(to_doubles(session.state("w")), (Floats{1, 2}));
  EXPECT_EQ(to_doubles(session.state("optimizer.steps")), Floats{0});
}

TEST(Training, ABadIdOnOneRankLeavesTheReplicasAlike) {
  Builder b(Mesh::parse("dp=2"));
  const Expr ids = b.input("ids", DType::I64, {2}).shard("[dp]");
  const Expr scaled = embedding(ids, b.constant(Tensor::of<float>({2, 1}, {1, 1}))) *
                      b.parameter("w", Tensor::of<float>({1}, {1})).shard("[_]");
  b.output("loss", mean(scaled * scaled));
  b.output("each", scaled);
  Session session = training(b, {.optimizer = Optimizer::parse("sgd:lr=0.1")});
  const auto step = [&](int64_t second) {
    return to_doubles(session.run({{"ids", Tensor::of<int64_t>({2}, {1, second})}})[1]);
  };
  step(1);
  step(1);
  EXPECT_THAT(error_from([&] { step(99); }), HasSubstr("99"));
  EXPECT_THAT(step(1), ::testing::Each(::testing::DoubleNear(0.64, 1e-6)));
}

TEST(Training, MovesOneAllReduceOfTheGradients) {
  for (const char* weights : {"", "[_, _]"}) {
    Builder b(Mesh::parse("dp=4"));
    const Expr w = b.parameter("w", wavy({32, 64}, 0));
    if (*weights != '\0') w.shard(weights);
    b.output("loss", mean(tanh(matmul(b.input("x", DType::F32, {4096, 32}).shard("[dp, _]"), w))));
    Session session = training(b, {});
    session.run({{"x", wavy({4096, 32}, 1)}});
    constexpr int64_t kAllReduce = 2 * 32 * 64 * 4 * 3 / 4, kLoss = 16;
    for (const int64_t bytes : session.bytes_received()) EXPECT_LE(bytes, kAllReduce + kLoss) << weights;
  }
}

TEST(Training, TouchesOnlyTheRowsOfASparseGradient) {
  for (const std::string dims : {"", "[_, _]", "[p, _]", "[_, p]"}) {
    Builder b(Mesh::parse("p=2"));
    const Expr table = b.parameter("table", Tensor(DType::F32, {5000, 2}));
    if (!dims.empty()) table.shard(dims);
    const auto rows = [&](const char* name) {
      return sum(b.op("embedding", {b.input(name, DType::I64, {3}).shard("[p]"), table},
                      {{"sparse", true}, {"padding_idx", 7}}));
    };
    b.output("loss", rows("a") + rows("b"));
    const auto ids = [](const Ints& a, const Ints& others) {
      return Inputs{{"a", Tensor::of({3}, a)}, {"b", Tensor::of({3}, others)}};
    };
    const auto column = [](const Session& session) {
      const Floats all = to_doubles(session.state("table"));
      return Floats{all[0], all[2], all[14], all[9998]};
    };

    // Rows 0 and 4999 have the gradients 3 and 1 in both columns, so the norm is the root of 20.
    Session clipped = training(b, {.optimizer = Optimizer::parse("sgd:lr=1"), .clip_norm = std::sqrt(5.0)});
    clipped.run(ids({0, 7, 0}, {4999, 0, 7}));
    EXPECT_THAT(column(clipped), Pointwise(DoubleNear(1e-6), Floats{-1.5, 0, 0, -0.5})) << dims;

    // A constant gradient moves a row by the rate, and row 4999 then rests.
    Session lazy = training(b, {.optimizer = Optimizer::parse("adam:lr=1,lazy")});
    lazy.run(ids({0, 7, 0}, {4999, 0, 7}));
    lazy.run(ids({0, 0, 0}, {7, 7, 7}));
    EXPECT_THAT(column(lazy), Pointwise(DoubleNear(1e-4), Floats{-2, 0, 0, -1})) << dims;
    for (const Session* session : {&clipped, &lazy}) EXPECT_LT(session->bytes_received()[0], 1000) << dims;
  }
}

}  // namespace

}  // namespace pirogue::testing
