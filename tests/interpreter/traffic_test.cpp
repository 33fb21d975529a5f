// Ops that could gather or reduce a whole operand, but need not: their values, and the bytes that they move.

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "ir/host_tensor.h"
#include "ir/support/error.h"
#include "pirogue/model.h"

namespace pirogue {
namespace {

using Numbers = std::vector<double>;
using ::testing::ElementsAre;

struct Traffic {
  Numbers values;
  int64_t received = 0;  // by the rank that receives most
};

// Runs `body`, which makes %y, on four ranks. %x counts from 0 in `shape`, and %n is [1].
Traffic run(const Shape& shape, const std::string& sharding, const std::string& body) {
  std::vector<float> x(element_count(shape));
  std::iota(x.begin(), x.end(), 0.0F);
  Session session{Model(Program::parse(
      "mesh @m = [p = 4] program {\n%x = data() {name = \"x\"} : " + to_string(Type{DType::F32, shape}) +
      " @m" + sharding + "\n%n = data() {name = \"n\"} : i64[1] @m[_]\n" + body +
      "\nfetch(%y) {name = \"y\"} }"))};
  const Tensor y =
      session.run({{"x", Tensor::of(shape, x)}, {"n", Tensor::of({1}, std::vector<int64_t>{1})}})[0];
  const std::vector<int64_t> received = session.bytes_received();
  return {to_doubles(y), *std::max_element(received.begin(), received.end())};
}

TEST(Traffic, AnAttributeGivenAtRunTimeLeavesOtherDimsSplit) {
  const std::vector<std::pair<std::string, Numbers>> cases = {
      {"scale(%x, %n) {bias = 1}", {1, 2, 3, 4, 5, 6, 7, 8}},
      {"clip(%x) {min = %n, max = 5}", {1, 1, 2, 3, 4, 5, 5, 5}},
      {"pow(%x) {y = %n}", {0, 1, 2, 3, 4, 5, 6, 7}},
      {"full_like(%x, %n)", Numbers(8, 1)},
      {"full() {shape = [4, 2], value = %n} : @m[p, _]", Numbers(8, 1)},
      {"increment(%x) {value = %n}", {1, 2, 3, 4, 5, 6, 7, 8}},
      {"dropout(%x) {p = %n}", Numbers(8, 0)},
      {"roll(%x, %n) {axis = 1}", {1, 0, 3, 2, 5, 4, 7, 6}},
      {"slice(%x, %n) {axes = 1, ends = 2, decrease_axis = 1}", {1, 3, 5, 7}},
      {"strided_slice(%x, %n) {axes = 1, ends = 0, strides = -1, decrease_axis = 1}", {1, 3, 5, 7}},
      {"set_value(%x, %n) {axes = 1, ends = 2, steps = 1, values = 9}", {0, 9, 2, 9, 4, 9, 6, 9}},
      {"set_value_with_tensor(%x, %last) {axes = 1, starts = 0, ends = %n, steps = 1}",
       {1, 1, 3, 3, 5, 5, 7, 7}},
      {"pad(%x, %n) {paddings = [0, 0, -1, 1]}", {1, 1, 3, 1, 5, 1, 7, 1}},
  };
  for (const auto& [op, expected] : cases) {
    const Traffic outcome =
        run({4, 2}, "[p, _]", "%last = slice(%x) {axes = 1, starts = 1, ends = 2}\n%y = " + op);
    EXPECT_EQ(outcome.values, expected) << op;
    EXPECT_EQ(outcome.received, 0) << op;
  }
}

TEST(Traffic, ARollByARunTimeShiftCrossesASplitDim) {
  EXPECT_THAT(run({4, 2}, "[p, _]", "%y = roll(%x, %n) {axis = 0}").values,
              ElementsAre(6, 7, 0, 1, 2, 3, 4, 5));
  EXPECT_THAT(run({4, 2}, "[p, _]", "%y = roll(%x, %n)").values, ElementsAre(7, 0, 1, 2, 3, 4, 5, 6));
}

TEST(Traffic, APartialValueIsReducedWhereItIsSmallest) {
  const std::vector<std::tuple<std::string, std::string, double>> cases = {
      {"max", "%y = max(%x)", 63},
      {"min", "%y = min(%x)", 0},
      {"prod", "%y = prod(%x)", 0},
      {"max", "%f = flip(%x) {axis = 0}\n%t = maximum(%x, %f)\n%y = max(%t)", 63},
      {"min", "%f = flip(%x) {axis = 0}\n%t = minimum(%x, %f)\n%y = min(%t)", 0},
      {"sum", "%t = stack(%x, %x)\n%y = sum(%t)", 63 * 64},
      {"sum", "%t = pad(%x) {paddings = [1, 1]}\n%y = sum(%t)", 63 * 32},
  };
  for (const auto& [reduction, body, expected] : cases) {
    const Traffic outcome = run({64}, "[_] partial(" + reduction + ": p)", body + " : @m[]");
    EXPECT_THAT(outcome.values, ElementsAre(expected)) << body;
    EXPECT_LE(outcome.received, 3 * 4) << body;
  }
}

TEST(Traffic, PartialFlagsAreReducedWhereTheyAreFewest) {
  // Only x[0] is zero. Reducing over the split dim leaves 32 partial flags.
  const std::vector<std::pair<std::string, double>> cases = {
      {"%a = all(%x) {axis = 0}\n%b = flip(%a) {axis = 0}\n%c = logical_and(%a, %b)\n%y = all(%c)", 0},
      {"%a = any(%x) {axis = 0}\n%b = flip(%a) {axis = 0}\n%c = logical_or(%a, %b)\n%y = any(%c)", 1},
  };
  for (const auto& [body, expected] : cases) {
    const Traffic outcome = run({4, 32}, "[p, _]", body + " : @m[]");
    EXPECT_THAT(outcome.values, ElementsAre(expected)) << body;
    EXPECT_LE(outcome.received, 3) << body;
  }
}

TEST(Traffic, AFlatRollPassesOnlyWhatCrossesAnEdge) {
  Numbers expected(80);
  for (int i = 0; i < 80; ++i) expected[(i + 1) % 80] = i;
  const Traffic rows = run({10, 8}, "[p, _]", "%y = roll(%x) {shifts = 1} : @m[p, _]");
  EXPECT_EQ(rows.values, expected);
  EXPECT_EQ(rows.received, 4);
  const Traffic columns = run({2, 40}, "[_, p]", "%y = roll(%x) {shifts = 1} : @m[_, p]");
  EXPECT_EQ(columns.values, expected);
  EXPECT_EQ(columns.received, 2 * 4);
}

TEST(Traffic, PoolingGivesPlacesInTheWholePlane) {
  const Traffic outcome = run({1, 1, 8, 4}, "[_, _, p, _]",
                              "%v, %y = max_pool2d_with_index(%x) {kernel_size = [2, 2], strides = [2, 2]}");
  EXPECT_THAT(outcome.values, ElementsAre(5, 7, 13, 15, 21, 23, 29, 31));
  EXPECT_EQ(outcome.received, 0);
}

TEST(Traffic, AGroupThatSpansRanksSharesOnlyItsStatistics) {
  const Traffic outcome = run({1, 4, 64}, "[_, p, _]", "%y = group_norm(%x) {groups = 2} : @m[_, p, _]");
  Numbers expected(256);
  for (int i = 0; i < 256; ++i) expected[i] = (i % 128 - 63.5) / std::sqrt((128 * 128 - 1) / 12.0);
  EXPECT_THAT(outcome.values, ::testing::Pointwise(::testing::DoubleNear(1e-5), expected));
  EXPECT_LE(outcome.received, 64);
}

TEST(Creation, RandomOpsAreIndependentWhateverTheSharding) {
  for (const std::string op : {"uniform", "gaussian"}) {
    const auto two_draws = [&](const std::string& first, const std::string& attrs,
                               const std::string& sharding) {
      const std::string draw = op + "() {shape = [8]" + attrs + "} : @m" + sharding + "\n";
      return run({1}, "[_]", first + "%a = " + draw + "%b = " + draw + "%y = subtract(%a, %b)").values;
    };
    const Numbers differences = two_draws("", "", "[_]");
    EXPECT_THAT(differences, ::testing::Each(::testing::Ne(0)));
    EXPECT_EQ(two_draws("%other = exp(%x)\n", "", "[p]"), differences);
    EXPECT_EQ(two_draws("", ", seed = 3", "[p]"), Numbers(8, 0));
  }
}

TEST(Creation, RandomOpsKeepTheirValuesWhenSaved) {
  const Program program = Program::parse(R"(program {
      %a = uniform() {shape = [4]}
      %b = uniform() {shape = [4]}
      fetch(%b) {name = "b"}
    })");
  const auto draws = [](const Program& given) { return to_doubles(Session(Model(given)).run({})[0]); };
  EXPECT_THAT(program.text(), ::testing::HasSubstr("stream = 2"));
  EXPECT_EQ(draws(Program::parse(program.text())), draws(program));
}

TEST(Creation, IgnoresThePlace) {
  EXPECT_THAT(run({1}, "[_]", R"(%y = full() {shape = [2], value = 3, place = "cpu"})").values,
              ElementsAre(3, 3));
  EXPECT_THROW(run({1}, "[_]", R"(%y = exp(%x) {place = "cpu"})"), Error);
}

TEST(Creation, RefusesAShapeWithAFraction) {
  const auto with_length = [](const std::string& length) {
    return run({1}, "[_]", "%s = scale(%x) {bias = " + length + "}\n%y = full(%s) {value = 3}").values;
  };
  EXPECT_THAT(with_length("2.0"), ElementsAre(3, 3));
  EXPECT_THAT([&] { with_length("2.5"); }, ::testing::ThrowsMessage<Error>(::testing::HasSubstr("not 2.5")));
}

}  // namespace
}  // namespace pirogue
