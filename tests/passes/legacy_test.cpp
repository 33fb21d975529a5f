// translate-legacy, on what Paddle 2.6 no longer writes or runs, and on the form of its output.
// tests/frontend/paddle_programs_test.cpp checks the rest against Paddle.

#include <gmock/gmock.h>

#include "ir/emitter.h"
#include "ir/host_tensor.h"
#include "ir/text.h"
#include "passes/pass.h"
#include "pirogue/model.h"
#include "tests/support/errors.h"

namespace pirogue {
namespace {

using ::testing::AllOf;
using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Pointwise;

// A program that fetches %y.
std::string legacy_program(const std::string& body) {
  return "program {\n" + body + "\nfetch(%y) {name = \"y\"}\n}";
}

std::string translated(const std::string& text) {
  Module module = parse_module(text, "t.pir");
  translate_legacy(module, {});
  verify(module);
  return print_module(module);
}

// `%y = legacy.<type>(%x)`, with x an input of type `x_type`.
std::string unary(const std::string& type, const std::string& attrs, const std::string& x_type = "f32[?]",
                  const std::string& slot = "X", const std::string& y_type = "f32[?]") {
  return legacy_program(fmt::format(R"(%x = data() {{name = "x", flexible = true}} : {}
      %y = legacy.{}(%x) {{{}input_slots = ["{}"], output_slots = ["Out"]}} : {})",
                                    x_type, type, attrs.empty() ? "" : attrs + ", ", slot, y_type));
}

Tensor run(const std::string& text, const Inputs& inputs) {
  return Session(Model(Program::parse(text))).run(inputs)[0];
}
Floats run_on(const std::string& text, const Tensor& x) { return to_doubles(run(text, {{"x", x}})); }

const Tensor kFive = Tensor::of<float>({5}, {0, 1, 2, 3, 4});

TEST(TranslateLegacy, AnOldStridedSliceKeepsItsMeaning) {
  const auto slice = [](int start, int end, int stride) {
    const std::string attrs =
        fmt::format("axes = [0], starts = [{}], ends = [{}], strides = [{}]", start, end, stride);
    return run_on(unary("strided_slice", attrs, "f32[9]", "Input"), kFive);  // not the declared size
  };
  EXPECT_THAT(slice(4, -1, -1), ElementsAre(4, 3, 2, 1, 0));
  EXPECT_THAT(slice(4, -6, -1), ElementsAre(4, 3, 2, 1));
  EXPECT_THAT(slice(-9, -1, -1), ElementsAre(0));
  EXPECT_THAT(slice(-1, -4, -2), ElementsAre(4, 2));
  EXPECT_THAT(slice(0, -1, 2), ElementsAre(0, 2));
}

TEST(TranslateLegacy, ActivationsKeepTheAttributesThatPirLost) {
  EXPECT_THAT(run_on(unary("relu6", "threshold = 2.5"), kFive), ElementsAre(0, 1, 2, 2.5, 2.5));
  EXPECT_THAT(run_on(unary("hard_swish", "offset = -1.0, scale = 2.0, threshold = 2.0"), kFive),
              ElementsAre(0, 0, 1, 3, 4));
  EXPECT_THAT(run_on(unary("swish", "beta = 0.0"), kFive),
              Pointwise(DoubleNear(1e-6), Floats{0, 0.5, 1, 1.5, 2}));
}

TEST(TranslateLegacy, DropoutScalesUnlessItUpscaledInTraining) {
  const std::string attrs = "dropout_prob = 0.75, is_test = true";
  EXPECT_THAT(run_on(unary("dropout", attrs), kFive), ElementsAre(0, 0.25, 0.5, 0.75, 1));
  EXPECT_THAT(run_on(unary("dropout", attrs + R"(, dropout_implementation = "upscale_in_train")"), kFive),
              ElementsAre(0, 1, 2, 3, 4));
}

TEST(TranslateLegacy, Pad2dTakesTopBottomLeftRight) {
  const Tensor row = Tensor::of<float>({1, 1, 1, 2}, {1, 2});
  EXPECT_THAT(run_on(unary("pad2d", "paddings = [1, 0, 0, 1], pad_value = 9.0", "f32[1, 1, 1, 2]"), row),
              ElementsAre(9, 9, 9, 1, 2, 9));
  EXPECT_THAT(run_on(unary("pad2d", R"(paddings = [0, 0, 1, 0], mode = "edge", data_format = "NHWC")",
                           "f32[1, 1, 1, 2]"),
                     row),
              ElementsAre(1, 2, 1, 2));
}

TEST(TranslateLegacy, OldOneHotReplacesTheLastDim) {
  const Tensor y =
      run(unary("one_hot", "depth = 3", "i64[2, 1]"), {{"x", Tensor::of<int64_t>({2, 1}, {2, 0})}});
  EXPECT_THAT(y.shape(), ElementsAre(2, 3));
  EXPECT_THAT(to_doubles(y), ElementsAre(0, 0, 1, 1, 0, 0));
}

TEST(TranslateLegacy, AFileFromBeforeScalarsGetsItsDimOfOne) {
  EXPECT_THAT(run(unary("reduce_sum", "reduce_all = true", "f32[?]", "X", "f32[1]"), {{"x", kFive}}).shape(),
              ElementsAre(1));
  EXPECT_THAT(run(unary("reduce_sum", "reduce_all = true", "f32[?]", "X", "f32[]"), {{"x", kFive}}).shape(),
              ElementsAre());
}

TEST(TranslateLegacy, FillConstantKeepsEveryDigitOfItsText) {
  const std::string text =
      legacy_program(R"(%y = legacy.fill_constant() {dtype = "i64", shape = [1], value = 9e18,
      str_value = "9007199254740993", output_slots = ["Out"]} : i64[1])");
  EXPECT_THAT(to_ints(run(text, {})), ElementsAre(9007199254740993));
}

TEST(TranslateLegacy, AnOperandThatSticksOutIsTrimmedOfItsOnes) {
  const std::string text = legacy_program(R"(%x = data() {name = "x"} : f32[2, 2]
      %b = constant() {value = dense<f32[2, 1]>[10.0, 20.0]}
      %y = legacy.elementwise_add(%x, %b) {axis = 1, input_slots = ["X", "Y"], output_slots = ["Out"]} : f32[2, 2])");
  EXPECT_THAT(run_on(text, Tensor::of<float>({2, 2}, {1, 2, 3, 4})), ElementsAre(11, 22, 13, 24));
}

TEST(TranslateLegacy, KeepsNamesLocationsAndAnnotations) {
  const std::string text = "mesh @m = [tp = 2]\n" + legacy_program(R"(%x = data() {name = "x"} : f32[4]
      %copy = legacy.assign(%x) {input_slots = ["X"], output_slots = ["Out"]} : f32[4] @m[_]
      %y = legacy.hard_swish(%copy) {input_slots = ["X"], output_slots = ["Out"]} : f32[4] @m[tp])");
  EXPECT_THAT(translated(text), AllOf(HasSubstr("%copy = assign(%x) : f32[4] @m[_]"),
                                      HasSubstr("%y = hardswish(%copy) : f32[4] @m[tp]")));
  EXPECT_THAT(error_from([] { translated(unary("transpose2", "axis = [3]")); }),
              ::testing::StartsWith("t.pir:3"));
}

TEST(TranslateLegacy, RefusesWhatItWouldOtherwiseIgnore) {
  EXPECT_THAT(error_from([] { translated(unary("relu", R"(fuse_activation = "tanh")")); }),
              HasSubstr("fuse_activation = \"tanh\""));
  const auto error_for = [](const std::string& op) {
    return error_from([&] { translated(legacy_program("%x = data() {name = \"x\"} : f32[4]\n" + op)); });
  };
  EXPECT_THAT(
      error_for(
          R"(%y = legacy.relu(%x, %x) {input_slots = ["X", "Extra"], output_slots = ["Out"]} : f32[4])"),
      HasSubstr("takes the input Extra"));
  EXPECT_THAT(
      error_for(
          R"(%o, %y = legacy.reshape2(%x) {shape = [4], input_slots = ["X"], output_slots = ["Out", "XShape"]} : f32[4], f32[0, 4])"),
      HasSubstr("its output XShape is read"));
  EXPECT_THAT(error_for("%y = legacy.relu(%x) : f32[4]"), HasSubstr("'input_slots' must name 1 slots"));
}

TEST(TranslateLegacy, ALoneConditionalBlockLeavesItsVariablesAsTheyWere) {
  const std::string text = legacy_program(R"(%x = data() {name = "x"} : f32[5]
      %c = data() {name = "c"} : bool[1]
      %y = legacy.conditional_block(%c, %x) {is_scalar_condition = true, input_slots = ["Cond", "Out"], output_slots = ["Out"]} : f32[5] region {
        %squares = legacy.square(%x) {input_slots = ["X"], output_slots = ["Out"]} : f32[5]
        yield(%squares)
      })");
  const auto result = [&](bool c) {
    return to_doubles(run(text, {{"x", kFive}, {"c", Tensor::of<bool>({1}, {c})}}));
  };
  EXPECT_THAT(result(true), ElementsAre(0, 1, 4, 9, 16));
  EXPECT_THAT(result(false), ElementsAre(0, 1, 2, 3, 4));
}

std::string translated_export(const std::string& name) {
  return translated(
      Program::load(PIROGUE_SOURCE_DIR "/tests/frontend/paddle_programs/" + name + ".legacy").text());
}

size_t count_of(const std::string& text, const std::string& part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

TEST(TranslateLegacy, TheTwoBlocksOfACondBecomeOneIf) {
  const std::string text = translated_export("cond");  // it has two conds
  EXPECT_EQ(count_of(text, " if("), 2) << text;
}

TEST(TranslateLegacy, VariablesWithNoValueAreNotCarried) {
  EXPECT_THAT(translated_export("nested_control_flow"),
              AllOf(HasSubstr(" while("), Not(HasSubstr("undefined_var"))));
}

TEST(TranslateLegacy, ARangeThatAQuantiserWritesBackIsAWeight) {
  const std::string text = translated(legacy_program(R"(
      %x = data() {name = "x"} : f32[4]
      %range = state() {name = "range", initial = true} : f32[1]
      %last = state() {name = "last", initial = true} : f32[1]
      %y, %same = legacy.fake_quantize_dequantize_moving_average_abs_max(%range, %x)
          {is_test = true, input_slots = ["InScale", "X"], output_slots = ["Out", "OutScale"]} : f32[4], f32[1]
      set_state(%same) {name = "range"}
      set_state(%same) {name = "last"})"));
  EXPECT_THAT(text, AllOf(HasSubstr("%range = parameter()"), HasSubstr("stop_gradient(%range)"),
                          HasSubstr("%last = state()"), HasSubstr("set_state(%range) {name = \"last\"}")));
}

TEST(TranslateLegacy, ReadsAttributesUnderTheirOldNames) {
  const Tensor x = Tensor::of<float>({2, 2}, {1, 2, 3, 4});
  EXPECT_THAT(run_on(unary("roll", "shifts = [1], dims = [0]", "f32[2, 2]"), x), ElementsAre(3, 4, 1, 2));
  EXPECT_THAT(run_on(unary("flip", "dims = [1]", "f32[2, 2]"), x), ElementsAre(2, 1, 4, 3));
}

TEST(TranslateLegacy, OneHotHasTheElementTypeThatItAsksFor) {
  EXPECT_EQ(
      run(unary("one_hot_v2", R"(depth = 2, dtype = "i64")", "i64[1]"), {{"x", Tensor(DType::I64, {1})}})
          .dtype(),
      DType::I64);
}

TEST(TranslateLegacy, FollowsTheReleaseThatWroteTheOp) {
  const Tensor x = Tensor::of<float>({2}, {-1, 1});
  EXPECT_THAT(run_on(unary("leaky_relu", "alpha = 3.0, paddle_release = 1008005"), x), ElementsAre(-1, 3));
  EXPECT_THAT(run_on(unary("leaky_relu", "alpha = 3.0"), x), ElementsAre(-3, 1));
  const std::string backward =
      "axes = [0], starts = [4], ends = [-100], strides = [-1], paddle_release = 3000000";
  EXPECT_THAT(run_on(unary("strided_slice", backward, "f32[5]", "Input"), kFive), ElementsAre(4, 3, 2, 1, 0));
}

TEST(TranslateLegacy, AnAttributeThatItDoesNotReadMustBeHarmlessOrAtItsDefault) {
  const auto error_with = [](const char* attrs) {
    return error_from([&] { translated(unary("relu", attrs)); });
  };
  for (const char* attrs : {"Scale_y = 1.0, Scale_weights = [1.0]", "is_test = true, out_threshold = 2.5",
                            R"(novel = false, count = 0, label = "", list = [])"}) {
    EXPECT_EQ(error_with(attrs), "no error");
  }
  for (const char* attrs : {"Scale_y = 2.0", "Scale_y = 0.0", "fused_output_scale = 0.5", "head_number = 8",
                            "novel = true", "list = [0]", "test = true", "overwrite = true"}) {
    EXPECT_THAT(error_with(attrs), AllOf(HasSubstr("t.pir:3: legacy.relu: "), HasSubstr(attrs)));
  }
}

}  // namespace
}  // namespace pirogue
