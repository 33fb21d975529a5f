#include <gtest/gtest.h>

#include "ir/emitter.h"
#include "ir/host_tensor.h"
#include "ir/text.h"
#include "passes/pass.h"
#include "pirogue/inspect.h"
#include "pirogue/pirogue.h"

namespace pirogue {
namespace {

// The names of the values among `names` that end up in f16.
std::string lowered(const std::string& ops, const Strings& names) {
  Module module = parse_module("program {" + ops + "}", "t.pir");
  mark_caches(module, {.precision = Precision::F16});
  convert_precision(module, {.precision = Precision::F16});
  verify(module);
  std::string found;
  for (const std::string& name : names) {
    if (module.type(module.find_value(name)).dtype == DType::F16) found += name + " ";
  }
  return found;
}

TEST(Precision, LowersProductsAndWhatKeepsTheirRange) {
  EXPECT_EQ(lowered(R"(
    %x = data() {name = "x"} : f32[4, 4]
    %w = parameter() {name = "w"} : f32[4, 4]
    %before = relu(%x)
    %folded = matmul(%w, %w)
    %product = matmul(%before, %folded)
    %biased = add(%product, %w)
    %active = relu(%biased)
    %squares = multiply(%active, %active)
    %mask = full() {shape = [4], value = -1e9}
    %masked = add(%active, %mask)
    %tiny = scale(%active) {bias = 1e-12}
    %mixed = add(%active, %x)
    %total = sum(%active)
    fetch(%active) {name = "y"})",
                    {"x", "w", "before", "folded", "product", "biased", "active", "squares", "masked", "tiny",
                     "mixed", "total"}),
            "product biased active ");
}

TEST(Precision, LowersAnImagesOpsUnlessTheirNumbersDoNotFit) {
  EXPECT_EQ(lowered(R"(
    %x = data() {name = "x"} : f32[1, 2, 4, 4]
    %w = parameter() {name = "w"} : f32[2, 2, 1, 1]
    %terms = parameter() {name = "terms"} : f32[2]
    %sums = conv2d(%x, %w)
    %normal = batch_norm(%sums, %terms, %terms)
    %input_norm = batch_norm(%x, %terms, %terms)
    %average = mean(%normal) {axis = [2, 3]}
    %padded = pad(%average) {paddings = [0, 0, 0, 2], pad_value = 1.0}
    %masked = pad(%average) {paddings = [0, 0, 0, 2], pad_value = -1e9}
    fetch(%masked) {name = "y"})",
                    {"terms", "sums", "normal", "input_norm", "average", "padded", "masked"}),
            "sums normal average padded ");
}

TEST(Precision, LowersAnAttentionCacheButNotACounter) {
  EXPECT_EQ(lowered(R"(
    %q = data() {name = "q"} : f32[1, 1, 2, 4]
    %at = data() {name = "at"} : i64[]
    %keys = state() {name = "keys"} : f32[1, 8, 2, 4]
    %count = state() {name = "count"} : f32[]
    %all = write_slice(%keys, %q, %at) {axis = 1}
    %y = attention(%q, %all, %all, %at)
    %next = scale(%count) {bias = 1.0}
    set_state(%all) {name = "keys"}
    set_state(%next) {name = "count"}
    fetch(%y) {name = "y"})",
                    {"q", "keys", "count", "all", "y", "next"}),
            "keys all y ");
}

// 1 + 2^-9 is an f16 but rounds to 1 in bf16. Adding 4,096 of them in either would stall long before the
// total.
TEST(Precision, RoundsOperandsAndAccumulatesInF32) {
  constexpr int64_t kDepth = 4096;
  Program program = Program::parse(R"(mesh @m = [p = 2]
    program {
      %x = data() {name = "x"} : f32[2, 4096] @m[_, p]
      %w = parameter() {name = "w"} : f32[4096, 1]
      %go = data() {name = "go"} : bool[]
      %y = matmul(%x, %w)
      %z = if(%go) : f32[2, 1] then {
        %inner = matmul(%x, %w)
        yield(%inner)
      } else {
        yield(%y)
      }
      fetch(%y) {name = "y"}
      fetch(%z) {name = "z"}
    })");
  program.set_weight("w", Tensor::of({kDepth, 1}, std::vector<float>(kDepth, 1)));
  const Inputs inputs = {
      {"x", Tensor::of({2, kDepth}, std::vector<float>(2 * kDepth, 1 + 0x1p-9F + 0x1p-12F))},
      {"go", converted(Tensor::of<int64_t>({}, {1}), DType::Bool)}};
  for (const auto& [precision, expected] : std::map<Precision, float>{{Precision::F32, 4105},
                                                                      {Precision::TF32, 4105},
                                                                      {Precision::F16, 4104},
                                                                      {Precision::BF16, 4096}}) {
    const Model model(program, {.precision = precision});
    const std::vector<Tensor> outputs = Session(model).run(inputs);
    for (const Tensor& output : outputs) {
      ASSERT_EQ(output.dtype(), DType::F32);
      EXPECT_EQ(output.values<float>()[1], expected);
    }
    EXPECT_TRUE(check_against_one_device(model, inputs, outputs).passed);
  }
}

}  // namespace
}  // namespace pirogue
