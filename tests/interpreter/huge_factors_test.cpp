// Fusion moves factors across sums, which must not make NaN of an infinity.

#include <gmock/gmock.h>

#include <cmath>

#include "pirogue/pirogue.h"

namespace pirogue {
namespace {

using ::testing::ElementsAre;

constexpr float kInf = INFINITY;

std::vector<float> result_of(const std::string& body, const Inputs& inputs,
                             const std::map<std::string, Tensor>& weights) {
  Program program = Program::parse("program {" + body + R"( fetch(%y) {name = "y"} })");
  for (const auto& [name, tensor] : weights) program.set_weight(name, tensor);
  const Tensor y = Session(Model(program)).run(inputs)[0];
  return {y.values<float>().begin(), y.values<float>().end()};
}

// Its rows times ones are 2 and -1, each from terms of both signs.
const Inputs kRows = {{"x", Tensor::of<float>({2, 2}, {3, -1, 1, -2})}};
const std::string kRowSums = R"(
    %x = data() {name = "x"} : f32[2, 2]
    %w = constant() {value = dense<f32[2, 2]>[1.0, 1.0, 1.0, 1.0]}
    %h = matmul(%x, %w))";

TEST(HugeFactors, AreNotFoldedIntoWeights) {
  const std::string scaled = kRowSums + R"(
      %f = parameter() {name = "f"} : f32[2]
      %y = multiply(%h, %f))";
  EXPECT_THAT(result_of(scaled, kRows, {{"f", Tensor::of<float>({2}, {1, -kInf})}}),
              ElementsAre(2, -kInf, -1, kInf));
  // Three times this overflows, and twice does not.
  EXPECT_THAT(result_of(scaled, kRows, {{"f", Tensor::of<float>({2}, {0x1.8p126F, 1})}}),
              ElementsAre(0x1.8p127F, 2, -0x1.8p126F, -1));
  EXPECT_THAT(result_of(kRowSums + "%y = scale(%h) {scale = inf}", kRows, {}),
              ElementsAre(kInf, kInf, -kInf, -kInf));
}

TEST(HugeFactors, ThatARunGivesAreNotMovedAcrossAShift) {
  Inputs inputs = kRows;
  inputs["f"] = Tensor::of<float>({2}, {kInf, 2});
  EXPECT_THAT(result_of(kRowSums + R"(
      %f = data() {name = "f"} : f32[2]
      %r = relu(%h)
      %s = scale(%r) {bias = -1.0}
      %y = multiply(%s, %f))",
                        inputs, {}),
              ElementsAre(kInf, 2, -kInf, -2));
}

TEST(HugeFactors, OfABatchNormWithNoVarianceStayInIt) {
  const std::string body = R"(
      %x = data() {name = "x"} : f32[1, 5, 1, 2]
      %w = full() {shape = [2, 5, 1, 1], value = 1.0, dtype = "f32"}
      %mean = constant() {value = dense<f32[2]>[1.0, 1.0]}
      %variance = parameter() {name = "variance"} : f32[2]
      %h = conv2d(%x, %w)
      %y = batch_norm(%h, %mean, %variance) {epsilon = 0.0})";
  EXPECT_THAT(result_of(body, {{"x", Tensor::of<float>({1, 5, 1, 2}, {4, 1, -1, -2, 0, 0, 0, 0, 0, 0})}},
                        {{"variance", Tensor::of<float>({2}, {0, 4})}}),
              ElementsAre(kInf, -kInf, 1, -1));
}

}  // namespace
}  // namespace pirogue
