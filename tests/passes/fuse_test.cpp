// What `choose_layout` and `fuse` make of small programs. tests/suites checks the numbers.

#include <gmock/gmock.h>

#include "ir/emitter.h"
#include "ir/text.h"
#include "kernels/kernel.h"
#include "passes/buffer_assignment.h"
#include "passes/load_time.h"
#include "passes/pipeline.h"
#include "tests/support/ops_named.h"

namespace pirogue {
namespace {

using ::testing::ElementsAre;

Module optimised(const std::string& body, const Target& target = tuned_cpu_kernels().target) {
  Module module = parse_module("program {\n" + body + "\n}", "test.pir");
  const PassContext context{.target = target};
  PassManager(Stage::Optimize, Stage::Optimize).run(module, context);
  return module;
}

// The ops that do work in each run.
Strings run_time_ops(const Module& module) {
  const std::vector<bool> load_time = find_load_time_values(module);
  Strings names;
  walk(module.body, [&](const Op& op) {
    if (!op.def->is_structural() && !op.def->has(kView) && !load_time[op.results[0]])
      names.push_back(op.name);
  });
  return names;
}

const std::string kImage = R"(
  %x = data() {name = "x"} : f32[1, 8, 6, 6]
  %w = parameter() {name = "w"} : f32[8, 8, 3, 3]
  %c = parameter() {name = "c"} : f32[8]
)";

TEST(Fuse, AResidualBlockWithAGateStaysChannelsLast) {
  const Module module = optimised(kImage + R"(
    %d = parameter() {name = "d"} : f32[8, 1, 3, 3]
    %a = conv2d(%x, %w) {paddings = [1, 1]}
    %n = batch_norm(%a, %c, %c, %c, %c)
    %r = hardswish(%n)
    %b = depthwise_conv2d(%r, %d) {paddings = [1, 1], groups = 8}
    %s = add(%b, %x)
    %t = relu(%s)
    %m = mean(%t) {axis = [2, 3], keepdim = true}
    %g = multiply(%t, %m)
    %j = concat(%g, %t) {axis = 1}
    %y = pool2d(%j) {kernel_size = [2, 2]}
    fetch(%y) {name = "y"})");
  EXPECT_THAT(run_time_ops(module), ElementsAre("transpose", "fused_conv2d", "fused_depthwise_conv2d", "mean",
                                                "multiply", "concat", "pool2d", "transpose"));
}

TEST(Fuse, ALargeSeparableBlockWithItsPreluIsOneOp) {
  const Module module = optimised(R"(
    %x = data() {name = "x"} : f32[1, 8, 64, 64]
    %up = parameter() {name = "up"} : f32[48, 8, 1, 1]
    %each = parameter() {name = "each"} : f32[48, 1, 3, 3]
    %down = parameter() {name = "down"} : f32[8, 48, 1, 1]
    %slopes = parameter() {name = "slopes"} : f32[48]
    %a = conv2d(%x, %up)
    %b = prelu(%a, %slopes) {mode = "channel"}
    %c = depthwise_conv2d(%b, %each) {paddings = [1, 1], groups = 48}
    %d = conv2d(%c, %down)
    %y = add(%d, %x)
    fetch(%y) {name = "y"})");
  EXPECT_THAT(run_time_ops(module), ElementsAre("transpose", "fused_separable_conv2d", "transpose"));
}

TEST(Fuse, EveryRankExchangesAnImageWithItsChannelsLast) {
  Module global = parse_module(R"(
    mesh @m = [sp = 4]
    program {
      %x = data() {name = "x"} : f32[1, 8, 3, 6] @m[_, _, sp, _]
      %v = parameter() {name = "v"} : f32[8, 8, 1, 1]
      %w = parameter() {name = "w"} : f32[8, 8, 3, 3]
      %a = conv2d(%x, %v)
      %y = conv2d(%a, %w) {paddings = [1, 1]} : f32[1, 8, 3, 6] @m[_, _, sp, _]
      fetch(%y) {name = "y"}
    })",
                               "test.pir");
  PassContext context{.target = tuned_cpu_kernels().target};
  PassManager({"complete-sharding", "insert-reshard"}).run(global, context);
  for (context.rank = 0; context.rank < 4; ++context.rank) {  // the last has no row
    Module local = global;
    PassManager(Stage::Partition, Stage::Optimize).run(local, context);
    ASSERT_EQ(ops_named(local, "send_recv").size(), 1);
    EXPECT_THAT(ops_named(local, "send_recv")[0]->attrs.ints("shape"), ElementsAre(1, 3, 6, 8));
    if (context.rank == 3) continue;
    EXPECT_THAT(run_time_ops(local),
                ElementsAre("transpose", "fused_conv2d", "send_recv", "fused_conv2d", "transpose"));
  }
}

TEST(Fuse, AProductIsMadeOverItsResidualUnlessItReadsIt) {
  const Module module = optimised(R"(
    %x = data() {name = "x"} : f32[5, 8]
    %w = parameter() {name = "w"} : f32[8, 8]
    %a = sin(%x)
    %p = matmul(%x, %w)
    %b = add(%p, %a)
    %q = matmul(%b, %w)
    %c = add(%q, %b)
    %y = sum(%c)
    fetch(%y) {name = "y"})");
  const BufferAssignment plan = assign_buffers(module);
  EXPECT_EQ(plan.values[module.find_value("b")], plan.values[module.find_value("a")]);
  EXPECT_NE(plan.values[module.find_value("c")], plan.values[module.find_value("b")]);
}

TEST(Fuse, TransformerProductsBecomeOneOpEach) {
  const Module module = optimised(R"(
    %x = data() {name = "x"} : f32[2, 5, 12]
    %w = parameter() {name = "w"} : f32[12, 3, 4]
    %b = parameter() {name = "b"} : f32[3, 4]
    %v = parameter() {name = "v"} : f32[3, 4, 12]
    %c = parameter() {name = "c"} : f32[12]
    %e = parameter() {name = "e"} : f32[50, 12]
    %h = einsum(%x, %w) {equation = "btk,khd->bthd"}
    %hb = add(%h, %b)
    %g = gelu(%hb) {approximate = true}
    %o = einsum(%g, %v) {equation = "bthd,hdk->btk"}
    %ob = add(%o, %c)
    %r = add(%x, %ob)
    %y = matmul(%r, %e) {transpose_y = true}
    fetch(%y) {name = "y"})");
  EXPECT_THAT(run_time_ops(module), ElementsAre("fused_matmul", "fused_matmul", "fused_matmul"));
}

TEST(Fuse, ATransposedConvolutionTakesItsEpilogueBeforeItsPixelsMove) {
  const Module module = optimised(kImage + R"(
    %a = conv2d_transpose(%x, %w) {strides = [2, 2], paddings = [1, 1]}
    %n = batch_norm(%a, %c, %c, %c, %c)
    %y = relu(%n)
    fetch(%y) {name = "y"})");
  EXPECT_THAT(run_time_ops(module),
              ElementsAre("transpose", "fused_conv2d", "transpose", "slice", "transpose"));
}

TEST(Fuse, AFactorThatCannotBeFoldedStillLetsTheActivationIn) {
  const Module module = optimised(R"(
    %x = data() {name = "x"} : f32[3, 4]
    %gate = data() {name = "gate"} : f32[4]
    %w = parameter() {name = "w"} : f32[4, 4]
    %h = matmul(%x, %w)
    %g = multiply(%h, %gate)
    %r = relu(%g)
    %y = multiply(%r, %gate)
    fetch(%y) {name = "y"})");
  EXPECT_THAT(run_time_ops(module), ElementsAre("fused_matmul", "multiply"));
}

TEST(Fuse, AValueWithTwoReadersEndsItsChain) {
  const Module module = optimised(R"(
    %x = data() {name = "x"} : f32[4, 4]
    %h = matmul(%x, %x)
    %y = relu(%h)
    fetch(%h) {name = "h"}
    fetch(%y) {name = "y"})");
  EXPECT_THAT(run_time_ops(module), ElementsAre("fused_matmul", "relu"));
}

TEST(Fuse, AProductThatNoTurnChangesLeavesItsLoop) {
  const Module module = optimised(R"(
    %x = data() {name = "x"} : f32[4, 4]
    %go = data() {name = "go"} : bool[]
    %w = parameter() {name = "w"} : f32[4, 4]
    %y = while(%go, %x) do (%h : f32[4, 4]) {
      %t = tanh(%h)
      %p = matmul(%x, %w)
      %s = add(%t, %p)
      yield(%go, %s)
    }
    fetch(%y) {name = "y"})");
  EXPECT_THAT(run_time_ops(module), ElementsAre("fused_matmul", "elementwise_chain"));
}

TEST(Fuse, LeavesDynamicEmptyAndDoubleProductsAlone) {
  for (const std::string type : {"f32[?, 4]", "f32[0, 4]", "f64[4, 4]"}) {
    const Module module = optimised("%x = data() {name = \"x\"} : " + type + R"(
      %y = matmul(%x, %x) {transpose_y = true}
      fetch(%y) {name = "y"})");
    EXPECT_THAT(run_time_ops(module), ElementsAre("matmul")) << type;
  }
}

TEST(Fuse, DoesNothingForATargetWithoutFusedKernels) {
  const Module module = optimised(kImage + R"(
    %a = conv2d(%x, %w)
    %y = relu(%a)
    fetch(%y) {name = "y"})",
                                  Target{});
  EXPECT_THAT(run_time_ops(module), ElementsAre("conv2d", "relu"));
}

}  // namespace
}  // namespace pirogue
