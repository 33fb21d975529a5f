// Partial sums give what one device gives, in 16 bits and beside infinities.

#include <gmock/gmock.h>

#include <cmath>

#include "ir/host_tensor.h"
#include "tests/suites/tested_device.h"
#include "tests/support/programs.h"

namespace pirogue::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

Floats partial_result(int ranks, const std::string& ops, const Inputs& inputs, CompileOptions options = {}) {
  return to_doubles(Session(Model(program_on(ranks, ops), on_tested_device(options))).run(inputs)[0]);
}

Tensor halves(Shape shape, const std::vector<float>& values, DType dtype = DType::F16) {
  return converted(Tensor::of(std::move(shape), values), dtype);
}

TEST(PartialValues, Of16BitsDoNotOverflowWhereTheTotalDoesNot) {
  // The halves come to 120,000 and -119,000, and f16 ends at 65,504.
  const Inputs inputs = {{"x", halves({1, 4}, {60000, 60000, -60000, -59008})}};
  const std::string x = "%x = data() {name = \"x\"} : f16[1, 4] @m[_, p]\n";
  EXPECT_THAT(partial_result(2, x + "%y = sum(%x)", inputs), ElementsAre(992));
  EXPECT_THAT(
      partial_result(2, x + "%w = full() {shape = [4], value = 1.0, dtype = \"f16\"}\n%y = matmul(%x, %w)",
                     inputs),
      ElementsAre(992));
  EXPECT_THAT(partial_result(2, x + "%s = sum(%x) {axis = [1]}\n%t = add(%s, %s)\n%y = relu(%t)", inputs),
              ElementsAre(1984));
  EXPECT_THAT(partial_result(2, x + "%y = cumsum(%x) {reverse = true}", inputs),
              ElementsAre(992, -59008, -INFINITY, -59008));
}

TEST(PartialValues, Of16BitsPassThroughAHaloInF32) {
  const std::string ops = R"(%x = data() {name = "x"} : f16[1, 2, 4, 1] @g[_, a, b, _]
      %w = full() {shape = [1, 2, 3, 1], value = 200.0, dtype = "f16"}
      %y = conv2d(%x, %w) {paddings = [1, 0]}
      fetch(%y) {name = "y"})";
  Session session{
      Model(Program::parse("mesh @g = [a = 2, b = 2] program {" + ops + "}"), on_tested_device())};
  const Tensor x = halves({1, 2, 4, 1}, {300, 300, 300, 300, -299, -298, -297, -296});
  EXPECT_THAT(to_doubles(session.run({{"x", x}})[0]), ElementsAre(600, 1200, 1800, 1400));
}

TEST(PartialValues, AreAccumulatedInF32EvenWhenTheyTravelIn16Bits) {
  // In bf16, 256 + 1 is 256.
  const std::string ops = R"(%x = data() {name = "x"} : f32[1, 5] @m[_, p]
      %w = data() {name = "w"} : f32[5, 5]
      %s = matmul(%x, %w)
      %y = reshard(%s) : @m[_, _])";
  const Inputs inputs = {{"x", Tensor::of<float>({1, 5}, {256, 1, 1, 1, 1})},
                         {"w", Tensor::of({5, 5}, std::vector<float>(25, 1))}};
  Session session{Model(program_on(5, ops), on_tested_device({.precision = Precision::BF16}))};
  EXPECT_THAT(to_doubles(session.run(inputs)[0]), Each(260));
  EXPECT_THAT(session.bytes_received(), Each(2 * 4 * 2));  // four terms and four totals, of two bytes
}

TEST(PartialValues, AreReducedBeforeAFactorThatMayBeInfinite) {
  const std::string s = R"(%x = data() {name = "x"} : f32[1, 1, 1, 2] @m[_, _, _, p]
      %c = data() {name = "c"} : f32[1, 1, 1, 1]
      %s = sum(%x) {axis = [3], keepdim = true}
      )";
  const auto result = [&](const std::string& op, float c) {
    return partial_result(
        2, s + "%y = " + op,
        {{"x", Tensor::of<float>({1, 1, 1, 2}, {-5, 4})}, {"c", Tensor::of<float>({1, 1, 1, 1}, {c})}});
  };
  for (const char* op : {"multiply(%s, %c)", "multiply(%c, %s)", "matmul(%s, %c)", "conv2d(%c, %s)"}) {
    EXPECT_THAT(result(op, INFINITY), ElementsAre(-INFINITY)) << op;
    EXPECT_THAT(result(op, 0x1p127F), ElementsAre(-0x1p127)) << op;
  }
  EXPECT_THAT(result("divide(%s, %c)", 0), ElementsAre(-INFINITY));
  EXPECT_THAT(result("scale(%s) {scale = 1e38}", 0), ElementsAre(-1e38F));
}

}  // namespace
}  // namespace pirogue::testing
