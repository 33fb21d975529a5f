// Edge cases and errors that Paddle's answers cannot show, worked out by hand from each op's definition.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "tests/kernels/ops/answers.h"

namespace pirogue::ops_test {
namespace {

void expect_answer(const std::string& line) {
  const Answer answer = parse_answer(line);
  ASSERT_FALSE(answer.results.empty()) << line;
  EXPECT_EQ(difference(answer), "") << line;
}

void expect_error(const std::string& line, const std::string& cause) {
  EXPECT_THAT(difference(parse_answer(line)), testing::HasSubstr(cause)) << line;
}

TEST(Ops, HaveDistinctNames) {
  std::set<std::string> names;
  for (const OpDef& op : all_ops()) EXPECT_TRUE(names.insert(op.name).second) << op.name;
}

TEST(AddN, RefusesOperandsThatDiffer) {
  expect_error("add_n()", "missing");
  expect_error("add_n(f32[2, 3], f32[3])", "do not broadcast");
  expect_error("add_n(f32[2], f32[])", "do not broadcast");
  expect_error("add_n(f32[2], f32[0])", "do not broadcast");
  expect_error("add_n(f32[2], f64[2])", "element types");
  expect_error("add_n(f32[3, 2], f32[1, 2] rows [0] of 4)", "does not fit the shape [3, 2]");
  expect_error("add_n(f32[3, 2], f32[1, 3] rows [0] of 3)", "does not fit the shape [3, 2]");
  expect_error("add_n(f32[1, 2] rows [0] of 3, f32[1, 2] rows [0] of 4)", "does not fit");
}

TEST(AddN, PassesOverWhatIsEmpty) {
  expect_answer("add_n(f32[0], f32[2]:[1, 2], f32[2]:[3, 4]) -> f32[2]:[4, 6]");
  expect_answer("add_n(f32[0] rows [] of 9, f32[2, 1]:[1, 2]) -> f32[2, 1]:[1, 2]");
  expect_answer("add_n(f32[0] rows [] of 9, f32[1, 1]:[5] rows [2] of 3) -> f32[1, 1]:[5] rows [2] of 3");
  expect_answer("add_n(f32[0, 2] rows [] of 3, f32[0, 2] rows [] of 3) -> f32[0] rows [] of 3");
}

TEST(AddN, SortsRowsOnlyIfOneRepeats) {
  expect_answer(
      "add_n(i32[2, 1]:[1, 2] rows [4, 0] of 5, i32[1, 1]:[3] rows [2] of 5) -> i32[3, 1]:[1, 2, 3] rows [4, "
      "0, 2] of 5");
  expect_answer(
      "add_n(i32[2, 1]:[1, 2] rows [4, 0] of 5, i32[1, 1]:[3] rows [4] of 5) -> i32[2, 1]:[2, 4] rows [0, 4] "
      "of 5");
  expect_answer(
      "add_n(c64[2, 1]:[1, 2, 3, 4] rows [1, 1] of 2, c64[2, 1]:[1, 1, 1, 1]) -> c64[2, 1]:[1, 1, 5, 7]");
}

TEST(AddN, AddsHalvesInAWiderType) {
  // In bf16, 256 + 1 is 256.
  std::string ones;
  for (int i = 0; i < 16; ++i) ones += ", bf16[1, 1]:[1]";
  expect_answer("add_n(bf16[1, 1]:[256]" + ones + ") -> bf16[1, 1]:[272]");
  expect_answer("add_n(bf16[1, 1]:[256] rows [0] of 1" + ones + ") -> bf16[1, 1]:[272]");
}

TEST(SequenceOffsets, AreKeptWhileDimZeroIs) {
  expect_answer("add_n(f32[3, 1] lod [0, 1, 3], f32[3, 1]) -> f32[3, 1] lod [0, 1, 3]");
  expect_answer(
      "shard_index(i32[3, 1] lod [0, 1, 3]) {index_num = 4, nshards = 2, shard_id = 0} -> i32[3, 1] lod [0, "
      "1, 3]");
  expect_answer("embedding(i64[3] lod [0, 1, 3], f32[2, 2]) -> f32[3, 2] lod [0, 1, 3]");
  expect_answer("flatten(f32[3, 2, 2] lod [0, 1, 3]) {start_axis = 1} -> f32[3, 4] lod [0, 1, 3]");
  expect_answer("full_batch_size_like(f32[3, 1] lod [0, 1, 3]) {shape = [-1, 4]} -> f32[2, 4]");
  EXPECT_TRUE(run(parse_answer("reshape(f32[3, 2] lod [0, 1, 3]) {shape = [2, 3]}"))[0].lod().empty());
}

TEST(FillDiagonalTensor, RefusesBadDimsAndShapes) {
  expect_error("fill_diagonal_tensor(f32[3], f32[])", "at least 2 dims");
  expect_error("fill_diagonal_tensor(f32[3, 4], f32[3]) {dim2 = 2}", "out of range");
  expect_error("fill_diagonal_tensor(f32[3, 4], f32[3]) {dim2 = -2}", "both dim 0");
  expect_error("fill_diagonal_tensor(f32[3, 4], f32[1])", "y must have the shape [3]");
  expect_error("fill_diagonal_tensor(f32[3, 4], f32[3]) {offset = 2}", "y must have the shape [2]");
  expect_error("fill_diagonal_tensor(f32[2, 2, 2, 3], f32[3, 2, 2])", "y must have the shape [2, 3, 2]");
  expect_error("fill_diagonal_tensor(f32[3, 4], f32[0]) {offset = -9223372036854775807}", "no diagonal");
  expect_error("fill_diagonal_tensor(f32[3, 4], f32[3]) {skip = 1}", "too short");
  expect_error("fill_diagonal_tensor(f32[3, 4], i32[3])", "element types");
}

TEST(FillDiagonalTensor, WrapsItsDimsAndTakesAnEmptyDiagonal) {
  expect_answer(
      "fill_diagonal_tensor(i8[2, 3], i8[1]:[7]) {offset = 1, dim1 = -1, dim2 = -2} -> i8[2, 3]:[0, 0, 0, 7, "
      "0, 0]");
  expect_answer("fill_diagonal_tensor(f32[1, 2]:[1, 2], f32[0]) {offset = 2} -> f32[1, 2]:[1, 2]");
}

TEST(ShardIndex, RefusesBadAttributesAndOperands) {
  const auto with = [](const std::string& x, int count, int shards, int shard) {
    return "shard_index(" + x + ") {index_num = " + std::to_string(count) +
           ", nshards = " + std::to_string(shards) + ", shard_id = " + std::to_string(shard) + "}";
  };
  expect_error(with("i64[2, 1]", 0, 2, 0), "index_num must be positive");
  expect_error(with("i64[2, 1]", 9, 0, 0), "nshards must be positive");
  expect_error(with("i64[2, 1]", 9, 2, 2), "shard_id 2 is out of range");
  expect_error(with("i64[2, 1]", 9, 2, -1), "shard_id -1 is out of range");
  expect_error(with("i64[1]", 9, 2, 0), "at least 2 dims");
  expect_error(with("i64[1, 2]", 9, 2, 0), "the last of size 1");
  expect_error(with("f32[2, 1]", 9, 2, 0), "i64 or i32");
}

TEST(Flatten, NeverClampsAnAxis) {
  expect_error("flatten(f32[2, 3]) {stop_axis = 2}", "out of range");
  expect_error("flatten(f32[2, 3]) {start_axis = -3}", "out of range");
  expect_error("flatten(f32[]) {stop_axis = 1}", "out of range");
  expect_error("flatten(f32[2, 3]) {start_axis = -1, stop_axis = 0}", "comes after");
}

TEST(Reshape, RefusesShapesThatDoNotFit) {
  expect_error("reshape(f32[2, 3]) {shape = [-1, -1]}", "more than one -1");
  expect_error("reshape(f32[2, 3]) {shape = [-2, 3]}", "negative");
  expect_error("reshape(f32[2, 3]) {shape = [4, -1]}", "cannot reshape");
  expect_error("reshape(f32[2, 3]) {shape = [5]}", "cannot reshape");
  expect_error("reshape(f32[6]) {shape = [6, 0]}", "copies no dim");
  expect_error("reshape(f32[2, 0]) {shape = [0, -1]}", "cannot reshape");
}

TEST(AlongAxis, TakesIndicesThatAreShorterInOtherDims) {
  expect_answer(
      "take_along_axis(f32[2, 3]:[1, 2, 3, 4, 5, 6], i64[2, 2]:[1, 0, 0, 1]) {axis = 0} -> f32[2, 2]:[4, 2, "
      "1, 5]");
  expect_answer(
      "put_along_axis(f32[2, 3], i64[1, 2]:[1, 0], f32[2, 3]:[1, 2, 3, 4, 5, 6]) {axis = 0} -> f32[2, 3]:[0, "
      "2, 0, 1, 0, 0]");
}

TEST(Operands, ThatDoNotFitAreErrors) {
  expect_error("add(f32[2, 3], f32[2])", "do not broadcast");
  expect_error("add(f32[2], i64[2])", "element types");
  expect_error("relu(f32[1, 2] rows [0] of 3)", "dense");
  expect_error("matmul(f32[2, 1], f32[3, 2])", "sizes 1 and 3");
  expect_error("matmul(f32[2, 2, 2], f32[3, 2, 2])", "does not match");
  expect_error("matmul(f32[], f32[2])", "each needs a dim");
  expect_error("layer_norm(f32[2, 3], f32[2])", "scale must have 3 elements");
  expect_error("batch_norm(f32[2, 3], f32[3], f32[2])", "variance must have 3 elements");
  expect_error("group_norm(f32[2, 3, 1]) {groups = 2}", "equal groups");
  expect_error("attention(f32[1, 1, 3, 2], f32[1, 1, 2, 2], f32[1, 1, 2, 2])", "not a multiple");
  expect_error("scatter(f32[3, 2], i64[2], f32[1, 2])", "updates must have the shape [2, 2]");
  expect_error("argmax(f32[2, 0])", "no elements");
  expect_error("max(f32[2, 0]) {axis = [1]}", "no elements");
  expect_error("sum(f32[2]) {axis = [1]}", "out of range");
  expect_error("arange() {end = 3, step = 0}", "must not be 0");
  expect_error("arange() {end = 1e300}", "too long");
  expect_error("cross_entropy_with_softmax(f32[2, 3], i64[3]) {}", "the labels must have the shape [2]");
}

TEST(Einsum, RefusesBadEquations) {
  const auto with = [](const std::string& equation) {
    return "einsum(f32[2, 3], f32[3, 4]) {equation = \"" + equation + "\"}";
  };
  expect_error(with("ij->i"), "not for 2 operands");
  expect_error(with("i,jk->ik"), "does not fit");
  expect_error(with("ij,jk->iz"), "has 'z'");
  expect_error(with("ij,jk->ii"), "repeats 'i'");
  expect_error(with("i1,1k->ik"), "stray '1'");
  expect_error(with("ij,ik->jk"), "does not match");
  expect_error(with("ii,jk->k"), "diagonal");
}

TEST(Prod, OfAllHasNoDimsWhateverAxisArrivesAtRunTime) {
  Signature op = signature_of(parse_answer("prod(f32[2, 3]) {axis = [0], reduce_all = true}"));
  op.attrs.set("axis", Ints{kUnknown});
  op.runtime_attrs = {"axis"};
  EXPECT_EQ(to_string(infer_results(op)[0]), "f32[]");
}

TEST(Sums, OfNothingAreZero) {
  expect_answer("bmm(f32[1, 2, 0], f32[1, 0, 1]) -> f32[1, 2, 1]");
  expect_answer("sum(f32[0]) {dtype = \"f64\"} -> f64[]");
  expect_answer("logsumexp(f32[0]) -> f32[]:[-inf]");
}

TEST(Sums, CastFirstAndSurviveInfinities) {
  expect_answer("sum(i64[2]:[1, -1]) {dtype = \"bool\"} -> bool[]:[true]");
  expect_answer(
      "logsumexp(f32[3, 2]:[-inf, -inf, inf, 0, 1000, 1000]) {axis = [1]} -> f32[3]:[-inf, inf, 1000.693]");
}

}  // namespace
}  // namespace pirogue::ops_test
