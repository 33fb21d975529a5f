#include "pirogue/builder.h"

#include <gmock/gmock.h>

#include "tests/support/errors.h"

namespace pirogue {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

std::string at_line(int line) { return "builder_test.cpp:" + std::to_string(line) + ": "; }

TEST(Builder, WritesWhatTheTextFormSays) {
  Builder b(Mesh::parse("dp=2,tp=2"));
  const Expr x = b.input("x", DType::F32, {kDynamic, 4}).shard("[dp, _]");
  const Expr w = b.parameter("w", Tensor(DType::F32, {4, 6})).shard("[_, tp]");
  b.set_scope("fc");
  b.output("y", reshard(relu(matmul(x, w)).named("h"), "[(dp, tp), _]"));
  EXPECT_EQ(b.build().text(), Program::parse(R"(mesh @m = [dp = 2, tp = 2] program {
    %x = data() {name = "x"} : f32[?, 4] @m[dp, _]
    %w = parameter() {name = "w"} : f32[4, 6] @m[_, tp]
    %fc.matmul = matmul(%x, %w)
    %h = relu(%fc.matmul)
    %fc.reshard = reshard(%h) : @m[(dp, tp), _]
    fetch(%fc.reshard) {name = "y"} })")
                                  .text());
}

TEST(Builder, AnErrorNamesTheCallersLine) {
  Builder b(Mesh::parse("tp=2"));
  const Expr x = b.input("x", DType::F32, {2, 3});
  const Expr n = b.input("n", DType::I64, {5});
  EXPECT_THAT(error_from([&] { matmul(x, x); }), HasSubstr(at_line(__LINE__) + "matmul: "));
  EXPECT_THAT(error_from([&] { x + cast(n, DType::F32); }), HasSubstr(at_line(__LINE__) + "add: "));
  EXPECT_THAT(error_from([&] { 0.5 * n; }), HasSubstr(at_line(__LINE__) + "i64 cannot hold 0.5"));
  EXPECT_THAT(error_from([&] { concat({x, n}, 0); }), HasSubstr(at_line(__LINE__) + "concat: "));
  EXPECT_THAT(error_from([&] { b.op("nothing", {x}); }), HasSubstr(at_line(__LINE__) + "unknown op"));
  EXPECT_THAT(error_from([&] { x.shard("[tp, tp]"); }), ContainsRegex(at_line(__LINE__) + ".*twice"));
  EXPECT_THAT(error_from([&] { relu(Expr()); }), HasSubstr(at_line(__LINE__) + "this Expr holds no value"));
  EXPECT_THAT(error_from([&] { Builder().output("y", x); }), ContainsRegex(at_line(__LINE__) + ".*another"));
}

TEST(Builder, NamedOpsGiveTheirShapes) {
  Builder b;
  const Expr x = b.input("x", DType::F32, {4, 6});
  const Expr row = select(x, 0, -1);
  const Expr ids = b.input("ids", DType::I64, {3, 1});
  const Expr heads = reshape(x, {1, 4, 2, 3});
  const Expr position = b.input("position", DType::I64, {});
  const Expr cache = write_slice(b.state("cache", DType::F32, {1, 9, 2, 3}), heads, position, 1);
  const std::pair<Expr, Shape> cases[] = {
      {row, {6}},
      {-tanh(exp(sigmoid(gelu(softmax(1 - x / 2))))) * row, {4, 6}},
      {add_n({x, roll(x, {1}, {0}), layer_norm(x, row, {})}), {4, 6}},
      {sum(x, {0}), {6}},
      {mean(x, {1}, true), {4, 1}},
      {einsum("ij,kj->ik", {x, x}), {4, 4}},
      {flatten(embedding(ids, x), 1), {3, 6}},
      {attention(heads, cache, cache, true, position), {1, 4, 2, 3}},
      {transpose(slice(x, {1}, {1}, {4}), {1, 0}), {3, 4}},
      {strided_slice(x, {1}, {0}, {6}, {4}), {4, 2}},
      {split(x, {1, 5}, 1)[1], {4, 5}},
      {fill_diagonal_tensor(x, sum(x, {1})), {4, 6}},
      {shard_index(ids, 10, 2, 0), {3, 1}},
      {b.op("full", {}, {{"shape", {2, 3}}, {"value", 1}, {"dtype", DType::I32}}), {2, 3}},
      {b.op("arange", {}, {{"end", position}}), {kDynamic}},
      {b.op("unsqueeze", {x}, {{"axis", {0}}}), {1, 4, 6}},
  };
  for (size_t i = 0; i < std::size(cases); ++i) EXPECT_EQ(cases[i].first.shape(), cases[i].second) << i;
}

TEST(Builder, MakesRegions) {
  Builder b;
  const Expr flag = b.input("flag", DType::Bool, {});
  const Expr x = b.input("x", DType::F32, {2});
  const auto step = [&](const std::vector<Expr>& carried) {
    return std::vector<Expr>{flag, relu(carried[0].named("i")).named("next")};
  };
  const auto loop = [&] { return std::vector<Expr>{b.while_loop(flag, {x}, step)[0].named("last")}; };
  b.output("y", b.if_else(flag, loop, [&] { return std::vector<Expr>{x}; })[0].named("y"));
  EXPECT_THAT(b.build().text(), HasSubstr(R"(
  %y = if(%flag) : f32[2] then {
    %last = while(%flag, %x) : f32[2] do (%i : f32[2]) {
      %next = relu(%i) : f32[2]
      yield(%flag, %next)
    }
    yield(%last)
  } else {
    yield(%x)
  }
  fetch(%y))"));
}

}  // namespace
}  // namespace pirogue
