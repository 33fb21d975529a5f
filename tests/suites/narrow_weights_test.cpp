// Weights of 16, 8 and 4 bits, on every device and transport.

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "ir/host_tensor.h"
#include "pirogue/pirogue.h"
#include "tests/suites/case_runner.h"
#include "tests/suites/tested_device.h"
#include "tests/support/errors.h"
#include "tests/support/programs.h"

namespace pirogue::testing {
namespace {

using ::testing::HasSubstr;

// The root of the mean square of the error, over that of `wanted`.
double relative_error(const Tensor& found, const Tensor& wanted) {
  const std::vector<double> a = to_doubles(found), b = to_doubles(wanted);
  double errors = 0, squares = 0;
  for (size_t i = 0; i < b.size(); ++i) {
    errors += (a.at(i) - b[i]) * (a[i] - b[i]);
    squares += b[i] * b[i];
  }
  return std::sqrt(errors / squares);
}

Tensor on_plain_kernels(const Program& program, const Inputs& inputs) {
  return Session(Model(program, {.reference_kernels = true})).run(inputs)[0];
}

// A tied table, a gated layer with a bias and a factor, and a weight that is reshaped into heads.
Program network_on(int ranks, Random& random) {
  Program program = program_on(ranks, R"(%ids = data() {name = "ids"} : i64[?]
      %t = parameter() {name = "table"} : f32[83, 100]
      %gate = parameter() {name = "gate"} : f32[100, 70]
      %up = parameter() {name = "up"} : f32[70, 100]
      %bias = parameter() {name = "bias"} : f32[70]
      %down = parameter() {name = "down"} : f32[100, 70]
      %x = embedding(%ids, %t) {padding_idx = 7}
      %g = matmul(%x, %gate) %biased = add(%g, %bias) %open = silu(%biased)
      %u = matmul(%x, %up) {transpose_y = true} %scaled = scale(%u) {scale = 0.3}
      %h = multiply(%open, %scaled) %by_head = reshape(%h) {shape = [-1, 7, 10]}
      %heads = reshape(%down) {shape = [100, 7, 10]}
      %d = einsum(%by_head, %heads) {equation = "thd,ehd->te"} %sum = add(%d, %x)
      %y = matmul(%sum, %t) {transpose_y = true})");
  const std::pair<const char*, Shape> weights[] = {
      {"table", {83, 100}}, {"gate", {100, 70}}, {"up", {70, 100}}, {"bias", {70}}, {"down", {100, 70}}};
  for (const auto& [name, shape] : weights)
    program.set_weight(name, random_tensor(random, {DType::F32, shape}, -0.5, 0.5));
  return program;
}

TEST(NarrowWeights, GiveTheOneRankResultUnderAnySharding) {
  const std::vector<std::vector<std::pair<const char*, const char*>>> plans = {
      {},
      {{"table", "[p, _]"}, {"gate", "[_, p]"}, {"up", "[p, _]"}, {"heads", "[_, p, _]"}},
      {{"table", "[_, p]"}, {"gate", "[p, _]"}, {"up", "[_, p]"}, {"down", "[p, _]"}},
      {{"heads", "[_, _, p]"}, {"ids", "[p]"}}};
  for (int seed = 0; seed < std::max<int64_t>(tested_share(32), 8); ++seed) {
    SCOPED_TRACE(seed);
    const auto format = static_cast<WeightFormat>(seed % 4);
    Random random(seed), again(seed);
    const int ranks = 2 + seed % 3;
    const Program plain = network_on(1, again);
    Program program = network_on(ranks, random);
    const bool narrows_first = seed / 4 % 2 == 0;
    if (narrows_first)
      program = narrow_weights(program, format, seed % 3 == 0 ? Narrowing::Now : Narrowing::AtLoad);
    for (const auto& [name, dims] : plans[(seed + seed / 4) % 4])
      program.shard(name, Mesh({{"p", ranks}}, {}, "m"), dims);
    if (!narrows_first) program = narrow_weights(program, format);
    const std::optional<Model> model = tested_model(program, seed);
    if (!model) continue;
    for (const int64_t tokens : {1, 30}) {
      const Inputs inputs = {{"ids", random_tensor(random, {DType::I64, {tokens}}, tokens == 1 ? 8 : 0, 83)}};
      const Tensor wanted = on_plain_kernels(narrow_weights(plain, format), inputs);
      // Rounding to n bits errs by 2^-n / sqrt(3) of a block's largest, in each of three products.
      const double of_activations[] = {1e-6, 1e-6, 1e-4, 2e-2}, of_weights[] = {6e-3, 1e-3, 1.5e-2, 0.2};
      EXPECT_LT(relative_error(Session(*model).run(inputs)[0], wanted), of_activations[seed % 4]);
      EXPECT_LT(relative_error(wanted, on_plain_kernels(plain, inputs)), of_weights[seed % 4]);
    }
  }
}

TEST(NarrowWeights, AreNeverHeldWide) {
  constexpr int64_t kRows = 2048, kWidth = 256;
  Random random(1);
  const Inputs inputs = {{"ids", Tensor::of<int64_t>({2}, {5, 2047})}};
  const std::string tied =
      R"(%ids = data() {name = "ids"} : i64[2] %x = embedding(%ids, %t) %y = matmul(%x, %t) {transpose_y = true})";
  const auto expect = [&](const std::string& table, DType stored, std::optional<WeightFormat> format,
                          double bytes_each) {
    SCOPED_TRACE(table);
    Program program = program_on(2, table + tied);
    program.set_weight("w", random_tensor(random, {stored, {kRows, kWidth}}, -100, 100));
    if (table.find("%s =") != std::string::npos)
      program.set_weight("s", random_tensor(random, {DType::F32, {kRows, 1}}, 1, 2));
    program.shard("w", Mesh({{"p", 2}}, {}, "m"), "[p, _]");
    if (format) program = narrow_weights(program, *format);
    const std::optional<Model> model = tested_model(program, 1);
    if (!model) return;
    Session session(*model);
    EXPECT_LT(relative_error(session.run(inputs)[0], on_plain_kernels(program, inputs)), 1e-4);
    EXPECT_LT(session.memory_bytes()[0], 1.2 * bytes_each * kRows * kWidth / 2 + 40000);
  };
  const std::string parameter = R"(%w = parameter() {name = "w"} : )";
  expect(parameter + R"(bf16[2048, 256] %t = cast(%w) {dtype = "f32"})", DType::BF16, {}, 2);
  expect(parameter + R"(i8[2048, 256] %s = parameter() {name = "s"} : f32[2048, 1]
      %c = cast(%w) {dtype = "f32"} %m = multiply(%s, %c) %t = scale(%m) {scale = 0.01})",
         DType::I8, {}, 1);
  expect(parameter + "f32[2048, 256] %t = assign(%w)", DType::F32, WeightFormat::F16, 2);
  expect(parameter + R"(f16[2048, 256] %t = cast(%w) {dtype = "f32"})", DType::F16, WeightFormat::Int8, 1);
}

TEST(NarrowWeights, ScalesAlongTheDepthAreNotTakenForThoseOfColumns) {
  Random random(2);
  for (const Shape& scales : {Shape{40}, Shape{50, 1}, Shape{}}) {
    Builder b;
    const Expr weight =
        cast(b.parameter("w", random_tensor(random, {DType::I8, {50, 40}}, -128, 127)), DType::F32) *
        b.parameter("s", random_tensor(random, {DType::F32, scales}, 1, 2));
    b.output("y", matmul(b.input("x", DType::F32, {3, 44}), slice(weight, {0, 1}, {6, 3}, {50, 39})));
    const Inputs inputs = {{"x", random_tensor(random, {DType::F32, {3, 44}}, -1, 1)}};
    EXPECT_LT(relative_error(Session(Model(b.build(), on_tested_device())).run(inputs)[0],
                             on_plain_kernels(b.build(), inputs)),
              1e-6);
  }
}

TEST(NarrowWeights, RefuseAWeightThatTheyWouldMakeNonsenseOf) {
  const auto error_for = [](float value, WeightFormat format) {
    Tensor weight(DType::F32, {40, 40});
    weight.values<float>()[777] = value;
    Builder b;
    b.output("y", matmul(b.input("x", DType::F32, {1, 40}), b.parameter("layer.w", weight)));
    return error_from([&] {
      Session(Model(narrow_weights(b.build(), format), on_tested_device()))
          .run({{"x", Tensor(DType::F32, {1, 40})}});
    });
  };
  EXPECT_THAT(error_for(NAN, WeightFormat::Int4),
              HasSubstr("'layer.w' cannot be stored as int4: it holds NaN"));
  EXPECT_THAT(error_for(-INFINITY, WeightFormat::Int8), HasSubstr("'layer.w' cannot be stored as int8"));
  EXPECT_THAT(error_for(1e5, WeightFormat::F16), HasSubstr("'layer.w' cannot be stored as f16"));
}

}  // namespace
}  // namespace pirogue::testing
