#include <cmath>

#include "tests/kernels/windowed/expect.h"

namespace pirogue::windowed_test {
namespace {

TEST(Rnn, EachDirectionStopsAtTheSequencesEnd) {
  // With these weights a cell sums its inputs.
  const Tensor one = floats({1, 1}, {1});
  const Tensor zero = floats({1}, {0});
  Operands operands = {floats({3, 2, 1}, {1, 10, 2, 20, 3, 30}),
                       Tensor(DType::F32, {2, 2, 1}),
                       std::nullopt,
                       list({3, 2}),
                       one,
                       one,
                       one,
                       one,
                       zero,
                       zero,
                       zero,
                       zero};
  const Attrs attrs = {{"mode", "RNN_RELU"}, {"hidden_size", 1}, {"is_bidirec", true}};
  const std::vector<Tensor> results = evaluate("rnn", operands, attrs);
  EXPECT_TRUE(holds(results[0], {3, 2, 2}, {1, 6, 10, 30, 3, 5, 30, 20, 6, 3, 0, 0}));
  EXPECT_TRUE(holds(results[1], {2, 2, 1}, {6, 30, 6, 30}));
  operands[3] = list({4, 2});
  EXPECT_TRUE(refuses("rnn", operands, attrs, "x has 3 steps"));
  operands.pop_back();
  EXPECT_TRUE(refuses("rnn", operands, attrs, "needs 8 weights"));
}

TEST(Lstm, StartsAfreshInEachSequence) {
  // Rows are candidate, input, forget, output. With every gate at 1 the cell sums the candidates.
  const Tensor input = floats({3, 4}, {1, 1, 1, 1, 2, 1, 1, 1, 4, 1, 1, 1}).with_lod({{0, 2, 3}});
  Operands operands = {input, std::nullopt, std::nullopt, Tensor(DType::F32, {1, 4}),
                       floats({1, 7}, {0, 0, 0, 0, 0, 0, 1})};
  Attrs attrs = {
      {"gate_activation", "identity"}, {"cell_activation", "identity"}, {"candidate_activation", "identity"}};
  const std::vector<Tensor> states = evaluate("lstm", operands, attrs);
  EXPECT_TRUE(holds(states[1], {3, 1}, {1, 3, 4}));
  // The output gate's peephole makes it 1 + cell.
  EXPECT_TRUE(holds(states[0], {3, 1}, {2, 12, 20}));
  EXPECT_EQ(states[0].lod(), input.lod());
  attrs.set("is_reverse", true);
  EXPECT_TRUE(holds(evaluate("lstm", operands, attrs)[1], {3, 1}, {3, 2, 4}));
  operands[0] = counting({3, 4});
  EXPECT_TRUE(refuses("lstm", operands, attrs, "needs sequence offsets"));
}

TEST(SequencePool, PoolsTheInnermostLevel) {
  const Tensor x = floats({3, 1}, {3, 1, 5}).with_lod({{0, 1, 3}, {0, 2, 2, 3}});
  const std::pair<const char*, double> firsts[] = {{"SUM", 4}, {"AVERAGE", 2}, {"SQRT", 4 / std::sqrt(2)},
                                                   {"MAX", 3}, {"FIRST", 3},   {"LAST", 1}};
  for (const auto& [type, first] : firsts) {
    const Tensor pooled = run("sequence_pool", {x}, {{"pooltype", type}, {"pad_value", -1}});
    EXPECT_TRUE(holds(pooled, {3, 1}, {first, -1, 5})) << type;
    EXPECT_EQ(pooled.lod(), (Lod{{0, 1, 3}}));
  }
  EXPECT_TRUE(refuses("sequence_pool", {counting({3, 1})}, {}, "needs sequence offsets"));
}

TEST(Viterbi, FindsThePathThatGreedMisses) {
  const Tensor potentials = floats({2, 3, 2}, {1, 0, 0, 3, 9, 9, 0, 1, 9, 9, 9, 9});
  const Tensor transitions = floats({2, 2}, {0, -5, -5, 0});
  const Attrs attrs = {{"include_bos_eos_tag", false}};
  const std::vector<Tensor> best = evaluate("viterbi_decode", {potentials, transitions, list({2, 1})}, attrs);
  EXPECT_TRUE(holds(best[0], {2}, {3, 1}));
  EXPECT_TRUE(holds(best[1], {2, 2}, {1, 1, 1, 0}));
  EXPECT_TRUE(refuses("viterbi_decode", {potentials, transitions, list({4, 1})}, attrs, "3 steps"));
}

}  // namespace
}  // namespace pirogue::windowed_test
