#include <gmock/gmock.h>

#include <set>

#include "ir/host_tensor.h"
#include "kernels/kernel.h"
#include "tests/suites/tested_device.h"
#include "tests/support/programs.h"

namespace pirogue::testing {
namespace {

Floats drawn(Session& session) { return to_doubles(session.run({})[0]); }

size_t distinct(const Floats& values) { return std::set(values.begin(), values.end()).size(); }

TEST(RandomNumbers, AreFreshInEachRunAndFollowFromTheSeed) {
  const Model model(program_on(1, R"(%y = gaussian() {shape = [3], dtype = "f64"})"), on_tested_device());
  Session session(model);
  const auto four_runs = [&] {
    Floats all;
    for (int run = 0; run < 4; ++run) std::ranges::copy(drawn(session), std::back_inserter(all));
    return all;
  };
  const Floats unseeded = four_runs();
  session.set_seed(1);
  Floats seeded = four_runs();
  session.reset_state();
  EXPECT_EQ(four_runs(), seeded);
  session.set_seed(0);
  EXPECT_EQ(four_runs(), unseeded);
  seeded.insert(seeded.end(), unseeded.begin(), unseeded.end());
  EXPECT_EQ(distinct(seeded), 24);
  EXPECT_EQ(model.plans_compiled(), 1);
}

TEST(RandomNumbers, StartWithTheValuesThatTheyHadWithoutKeys) {
  Session session{Model(program_on(1, "%y = uniform() {shape = [5]}"), on_tested_device())};
  EXPECT_EQ(drawn(session), to_doubles(evaluate("uniform", {}, {{"shape", Ints{5}}, {"stream", 1}})[0]));
}

TEST(RandomNumbers, HaveTheMeanAndTheVarianceOfTheirDistributionUnderAnySharding) {
  struct Distribution {
    const char* op;
    double parameter, mean, variance;
  };
  constexpr int64_t kDraws = 2000;
  const Distribution all[] = {{"bernoulli(%x)", 0.25, 0.25, 0.1875},
                              {"exponential(%x) {lam = 2.0}", 0, 0.5, 0.25},
                              {"poisson(%x)", 3.5, 3.5, 3.5},
                              {"poisson(%x)", 1e7, 1e7, 1e7},
                              {"standard_gamma(%x)", 2.5, 2.5, 2.5},
                              {"binomial(%x, %fifth)", 10, 2, 1.6},
                              {"randint(%shape) {low = -2, high = 3}", 0, 0, 2},
                              {"randperm() {n = 2000}", 0, 999.5, (2000.0 * 2000 - 1) / 12},
                              {"multinomial(%weights)", 1, 1.25, 0.9375},
                              {"multinomial(%weights) {replacement = true}", 1, 1.25, 0.9375},
                              {"matmul(%chosen, %places)", 1, 1.25, 0.9375}};
  for (const Distribution& wanted : all) {
    const auto draws = [&](int ranks) {
      Session session{Model(program_on(ranks, fmt::format(R"(%x = data() {{name = "x"}} : f64[?, 1] @m[p, _]
          %shape = shape64(%x)
          %fifth = full() {{shape = [], value = 0.2}}
          %chances = assign_value() {{shape = [4], values = [3.0, 0.0, 5.0, 0.0], dtype = "f64"}}
          %places = assign_value() {{shape = [4], values = [0.0, 1.0, 2.0, 3.0], dtype = "f64"}}
          %weights = multiply(%x, %chances)
          %logits = log(%weights)
          %chosen = gumbel_softmax(%logits) {{hard = true}}
          %y = {})",
                                                          wanted.op)),
                            on_tested_device())};
      return to_doubles(session.run({{"x", Tensor::of({kDraws, 1}, Floats(kDraws, wanted.parameter))}})[0]);
    };
    const Floats sample = draws(1);
    double mean = 0, variance = 0;
    for (const double value : sample) mean += value / kDraws;
    for (const double value : sample) variance += (value - mean) * (value - mean) / kDraws;
    EXPECT_NEAR(mean, wanted.mean, 4 * std::sqrt(wanted.variance / kDraws)) << wanted.op;
    EXPECT_NEAR(variance, wanted.variance, 0.2 * wanted.variance) << wanted.op;
    EXPECT_EQ(draws(3), sample) << wanted.op;
  }
}

TEST(RandomNumbers, RepeatWithASeedOfTheirOwn) {
  Session session{Model(program_on(1, "%y = uniform() {shape = [5], seed = 9}"), on_tested_device())};
  const Floats first = drawn(session);
  session.set_seed(4);
  EXPECT_EQ(drawn(session), first);
}

TEST(RandomNumbers, AreFreshInEachTurnOfNestedLoopsAndTheSameUnderAnySharding) {
  const auto two_runs = [](int ranks, const CompileOptions& options) {
    // Each turn of the inner loop pushes a row of draws in front of the others.
    const std::string inner =
        R"(%j, %next = while(%go, %zero, %v) : i64[1], f64[9, 5] do (%i : i64[1], %u : f64[9, 5]) {
          %row = uniform() {shape = [1, 5], dtype = "f64"} : @m[_, p]
          %kept = slice(%u) {axes = [0], starts = [0], ends = [8]}
          %pushed = concat(%row, %kept) {axis = 0}
          %i1 = increment(%i)
          %more = less_than(%i1, %n)
          yield(%more, %i1, %pushed)
        })";
    const std::string first = "%first = full() {shape = [9, 5], value = 0.0, dtype = \"f64\"}\n";
    Session session{Model(program_on(ranks, first + loop_of(3, "%first", "f64[9, 5]", inner)), options)};
    session.set_seed(77);
    Floats all = drawn(session);
    std::ranges::copy(drawn(session), std::back_inserter(all));
    return all;
  };
  const Floats on_one_cpu = two_runs(1, {.reference_kernels = true});
  EXPECT_EQ(distinct(on_one_cpu), 90);
  EXPECT_EQ(two_runs(3, on_tested_device()), on_one_cpu);
}

TEST(RandomNumbers, CountTheRunsOfEveryPlan) {
  const Model model(
      program_on(2, "%x = data() {name = \"x\"} : f32[?] @m[p]\n%s = shape(%x)\n%y = uniform(%s)"),
      on_tested_device());
  const auto second_run = [&](int64_t first_size) {
    Session session(model);
    session.run({{"x", Tensor(DType::F32, {first_size})}});
    return to_doubles(session.run({{"x", Tensor(DType::F32, {4})}})[0]);
  };
  EXPECT_EQ(second_run(7), second_run(4));
  EXPECT_NE(second_run(7), to_doubles(Session(model).run({{"x", Tensor(DType::F32, {4})}})[0]));
}

}  // namespace
}  // namespace pirogue::testing
