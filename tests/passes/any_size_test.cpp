// Convolutions that are fused once, for every size of image.

#include "passes/fuse/any_size.h"

#include <gmock/gmock.h>

#include <cmath>

#include "interpreter/compile/executable.h"
#include "interpreter/compile/loader.h"
#include "ir/emitter.h"
#include "ir/host_tensor.h"
#include "ir/ops/fused.h"
#include "ir/text.h"
#include "pirogue/model.h"
#include "tests/support/ops_named.h"

namespace pirogue {
namespace {

class AnySize : public ::testing::Test {
 protected:
  static Tensor ripple(const Shape& shape) {
    Tensor tensor(DType::F32, shape);
    float phase = 0;
    for (float& value : tensor.values<float>()) value = 0.1F + std::sin(phase += 0.7F) / 16;
    return tensor;
  }

  // %y may be broadcast against %x, which no open type shows.
  static Module residual_block() {
    Module module = parse_module(R"(program {
      %x = data() {name = "x", flexible = true} : f32[1, 16, 8, 8]
      %y = data() {name = "y", flexible = true} : f32[1, 16, 8, 8]
      %w = parameter() {name = "w"} : f32[16, 16, 3, 3]
      %c = parameter() {name = "c"} : f32[16]
      %a = conv2d(%x, %w) {paddings = [1, 1]}
      %n = batch_norm(%a, %c, %c, %c, %c)
      %s = add(%n, %y)
      %d = dropout(%s)
      %p = pool2d(%d) {kernel_size = [1, 1], adaptive = true, pooling_type = "avg"}
      %g = multiply(%d, %p)
      fetch(%g) {name = "g"}
    })",
                                 "test.pir");
    module.weights = {{"w", ripple({16, 16, 3, 3})}, {"c", ripple({16})}};
    return module;
  }

  static std::optional<Module> fused_once(const Module& module) {
    return fuse_for_any_size(module, context_for(tuned_cpu_kernels(), {}),
                             [](const Module& of, const Values& values) {
                               return load_values(of, values, tuned_cpu_kernels(), 1);
                             });
  }

  static PassContext with_inputs(const Shape& x, const Shape& y) {
    return context_for(tuned_cpu_kernels(), {{"x", {DType::F32, x}}, {"y", {DType::F32, y}}});
  }

  static bool uses_winograd(const Module& any_size, const Shape& image) {
    const PassContext context = with_inputs(image, image);
    Module module = fit_to_inputs(any_size, context).value();
    fuse(module, context);
    verify(module);
    return !ops_named(module, "pack_winograd").empty();
  }

  static void expect_as_plain(Session& session, const Shape& x, const Shape& y) {
    const Inputs inputs = {{"x", ripple(x)}, {"y", ripple(y)}};
    const Tensor got = session.run(inputs)[0];
    const Tensor want =
        Session(Model(Program(residual_block()), {.threads = 1, .reference_kernels = true})).run(inputs)[0];
    ASSERT_EQ(got.shape(), want.shape());
    for (int64_t i = 0; i < want.size(); ++i)
      ASSERT_NEAR(got.values<float>()[i], want.values<float>()[i], 1e-5);
  }
};

TEST_F(AnySize, LeavesOneFusedOpOnPackedParameters) {
  const Module module = fused_once(residual_block()).value();
  verify(module);
  for (const char* gone : {"conv2d", "batch_norm", "add", "dropout", "pool2d", "pack_matrix"})
    EXPECT_THAT(ops_named(module, gone), ::testing::IsEmpty()) << gone;
  const Op& conv = *ops_named(module, "fused_conv2d").at(0);
  EXPECT_EQ(module.type(conv.results[0]).shape, (Shape{kDynamic, kDynamic, kDynamic, 16}));
  EXPECT_NE(conv.operands[kResidual], kNoValue);
}

TEST_F(AnySize, ServesAProgramThatDeclaresItsSizesDynamic) {
  Module module = residual_block();
  for (Op& op : module.body.ops) {
    if (!op.is(OpKind::Data)) continue;
    op.attrs.set("flexible", false);
    module.value(op.results[0]).type.shape = {kDynamic, 16, 8, 8};
  }
  for (Value& value : module.values) {
    if (value.type.rank() == 4 && value.name != "w") value.type.shape[0] = kDynamic;
  }
  EXPECT_THAT(ops_named(fused_once(module).value(), "fused_conv2d"), ::testing::SizeIs(1));
  Session session(Model(Program(module), {.threads = 1}));
  for (const int64_t batch : {1, 5}) expect_as_plain(session, {batch, 16, 8, 8}, {batch, 16, 8, 8});
  EXPECT_THROW(session.run({{"x", ripple({1, 16, 9, 8})}, {"y", ripple({1, 16, 9, 8})}}), Error);
}

TEST_F(AnySize, ChoosesWinogradsMethodForEachSize) {
  const Module module = fused_once(residual_block()).value();
  EXPECT_TRUE(uses_winograd(module, {1, 16, 16, 16}));
  EXPECT_FALSE(uses_winograd(module, {1, 16, 4, 8}));
}

TEST_F(AnySize, DeclinesInputsThatBreakAnAssumption) {
  const Module module = fused_once(residual_block()).value();
  EXPECT_TRUE(fit_to_inputs(module, with_inputs({2, 16, 3, 5}, {2, 16, 3, 5})));
  EXPECT_FALSE(fit_to_inputs(module, with_inputs({2, 16, 3, 5}, {1, 16, 3, 1})));
  EXPECT_FALSE(fit_to_inputs(module, with_inputs({2, 16, 3, 5}, {2, 1, 3, 5})));
  EXPECT_FALSE(fit_to_inputs(module, with_inputs({0, 16, 3, 5}, {0, 16, 3, 5})));
}

TEST_F(AnySize, OneModelServesSizesThatFitAndSizesThatDoNot) {
  Session session(Model(Program(residual_block()), {.threads = 2}));
  expect_as_plain(session, {1, 16, 5, 7}, {1, 16, 5, 7});
  expect_as_plain(session, {2, 16, 17, 13}, {2, 16, 17, 13});
  expect_as_plain(session, {1, 16, 5, 7}, {1, 16, 1, 7});
  expect_as_plain(session, {1, 16, 1, 7}, {3, 16, 5, 7});
  expect_as_plain(session, {0, 16, 5, 7}, {0, 16, 5, 7});
  expect_as_plain(session, {1, 16, 1, 1}, {1, 16, 1, 1});
}

TEST_F(AnySize, TheShapeOfASqueezedImageFollowsItsSize) {
  Module module = parse_module(R"(program {
    %x = data() {name = "x", flexible = true} : f32[1, 4, 1, 1]
    %w = parameter() {name = "w"} : f32[4, 4, 1, 1]
    %a = conv2d(%x, %w)
    %s = squeeze(%a) {axis = [0, 2, 3]}
    %r = shape(%s)
    fetch(%r) {name = "r"}
    fetch(%a) {name = "a"}
  })",
                               "test.pir");
  module.weights = {{"w", ripple({4, 4, 1, 1})}};
  Session session(Model(Program(std::move(module)), {.threads = 1}));
  const auto squeezed = [&](const Shape& image) { return to_ints(session.run({{"x", ripple(image)}})[0]); };
  EXPECT_EQ(squeezed({1, 4, 1, 1}), (Ints{4}));
  EXPECT_EQ(squeezed({2, 4, 1, 3}), (Ints{2, 4, 3}));
}

TEST_F(AnySize, AnErrorNamesTheUsersOp) {
  Session session(Model(Program(residual_block()), {.threads = 1}));
  const Inputs inputs = {{"x", ripple({1, 4, 5, 7})}, {"y", ripple({1, 16, 5, 7})}};
  EXPECT_THAT([&] { session.run(inputs); },
              ::testing::ThrowsMessage<Error>(
                  ::testing::HasSubstr("test.pir:6: conv2d: the input f32[1, 4, 5, 7] has 4 channels")));
}

}  // namespace
}  // namespace pirogue
