// Work and memory that follow the job, by counts. bench/growth.cpp times them.

#include <gmock/gmock.h>

#include <numeric>

#include "interpreter/compile/model_impl.h"
#include "ir/host_tensor.h"
#include "kernels/kernel.h"
#include "tests/support/programs.h"

namespace pirogue::testing {
namespace {

int64_t working_bytes(const Model& model, const Inputs& inputs) {
  return model.impl()->executable_for(model.impl()->types_of(inputs))->ranks[0].program->host_bytes();
}

Tensor counting(DType dtype, const Shape& shape, int64_t period) {
  Ints values(element_count(shape));
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<int64_t>(i) % period;
  return converted(Tensor::of(shape, values), dtype);
}

TEST(Growth, AListIsNotCopiedForEachItemAndEarlierListsStayAsTheyWere) {
  const auto item = [](int64_t number) { return Tensor::of<int64_t>({1}, {number}); };
  Tensor list = Tensor::list(DType::I64, {});
  int moves = 0;
  for (int64_t i = 0; i < 1000; ++i) {
    const Tensor longer = evaluate("array_write", {list, item(i), item(i)})[0];
    moves += longer.items().data() != list.items().data() ? 1 : 0;
    list = longer;
  }
  EXPECT_LE(moves, 10);
  const Tensor one = list.appended(item(-1));
  const Tensor other = list.appended(Tensor::of<int64_t>({2}, {-2, -2}));
  EXPECT_EQ(list.items().size(), 1000);
  EXPECT_EQ(to_ints(one.items()[1000]), Ints{-1});
  EXPECT_EQ(to_ints(other.items()[1000]), Ints({-2, -2}));
  EXPECT_EQ(to_ints(other.items()[999]), Ints{999});
  EXPECT_EQ(type_of(one).shape, Shape{1});
  EXPECT_EQ(type_of(other).shape, Shape{kDynamic});
}

TEST(Growth, NarrowTypesAreWidenedABlockAtATime) {
  constexpr int64_t kLength = 300007;
  const Inputs inputs = {{"x", counting(DType::I16, {2, kLength}, 101)},
                         {"b", counting(DType::I16, {kLength}, 7)}};
  const std::string data = "%x = data() {name = \"x\"} : i16[2, ?]\n%b = data() {name = \"b\"} : i16[?]\n";
  const Model model(program_on(1, data + "%y = subtract(%x, %b)"), {.threads = 1});
  EXPECT_LT(working_bytes(model, inputs), 2 << 20);  // all at once would take 12 MB
  Ints expected(2 * kLength);
  for (int64_t i = 0; i < 2 * kLength; ++i) expected[i] = i % 101 - i % kLength % 7;
  EXPECT_TRUE(to_ints(Session(model).run(inputs)[0]) == expected);

  const Model largest(program_on(1, data + "%y = max(%x)"), {.threads = 1});
  EXPECT_LT(working_bytes(largest, inputs), 1024);
  EXPECT_EQ(to_ints(Session(largest).run(inputs)[0]), Ints{100});
}

TEST(Growth, EinsumMultipliesTheCheapestPairFirst) {
  const Model model(program_on(1, R"(%u = data() {name = "u"} : i64[300]
      %a = data() {name = "a"} : i64[300, 300]
      %y = einsum(%u, %u, %u, %a, %a) {equation = "i,j,k,ij,jk->"})"),
                    {.threads = 1});
  const Inputs inputs = {{"u", counting(DType::I64, {300}, 2)}, {"a", counting(DType::I64, {300, 300}, 2)}};
  EXPECT_LT(working_bytes(model, inputs), 4 << 20);  // from left to right it makes 300^3 elements
  // A term is 1 where i, j and k are all odd.
  EXPECT_EQ(to_ints(Session(model).run(inputs)[0]), Ints{150 * 150 * 150});
}

TEST(Growth, AScanOnManyRanksBringsEachOnlyAFewTotals) {
  constexpr int64_t kRanks = 33;
  for (const int64_t length : {20, 70}) {
    for (const bool reverse : {false, true}) {
      const Tensor x = counting(DType::I64, {length}, 11);
      Session session{Model(program_on(
          kRanks,
          fmt::format("%x = data() {{name = \"x\"}} : i64[?] @m[p]\n%y = cumsum(%x) {{reverse = {}}} : @m[p]",
                      reverse)))};
      Ints sums = to_ints(x);
      if (reverse) std::partial_sum(sums.rbegin(), sums.rend(), sums.rbegin());
      if (!reverse) std::partial_sum(sums.begin(), sums.end(), sums.begin());
      EXPECT_EQ(to_ints(session.run({{"x", x}})[0]), sums);
      EXPECT_THAT(session.bytes_received(),
                  ::testing::Each(::testing::Le(6 * 8)));  // one in each round, not 32
    }
  }
}

}  // namespace
}  // namespace pirogue::testing
