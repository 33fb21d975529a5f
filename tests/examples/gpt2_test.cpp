// GPT-2 at a toy size. oracle/gpt2.py compares the real model with transformers.

#include <gmock/gmock.h>

#include <cmath>

#include "interpreter/plan.h"
#include "passes/spmd/report.h"
#include "tests/examples/toy_gpt2.h"
#include "tests/support/errors.h"
#include "tests/support/float_vectors.h"

namespace gpt2 {
namespace {

using namespace pirogue;
using examples::split_words;
using examples::Tokenizer;
using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

std::vector<float> all_logits(const Mesh& mesh, int64_t batch, const Ids& ids, CompileOptions options = {}) {
  Session session{Model(forward_program(toy_checkpoint(), mesh), options)};
  return floats(session.run({{"ids", Tensor::of({batch, std::ssize(ids) / batch}, ids)}})[0]);
}

class Gpt2OnMesh : public testing::TestWithParam<const char*> {
 protected:
  const Mesh mesh_ = Mesh::parse(GetParam());
  const Ids text_ = {5, 100, 0, 37, 37, 64, 12, 88, 51};
};

INSTANTIATE_TEST_SUITE_P(, Gpt2OnMesh,
                         testing::Values("tp=1", "tp=2", "tp=3", "tp=5", "tp=7", "dp=2", "dp=2,tp=2"));

TEST_P(Gpt2OnMesh, GivesTheLogitsOfOneDevice) {
  EXPECT_THAT(all_logits(mesh_, 3, text_),
              Pointwise(FloatNear(1e-4F), all_logits(Mesh(), 3, text_, {.reference_kernels = true})));
}

TEST_P(Gpt2OnMesh, DecodesWithACacheAsTheWholeTextWouldAndWithTwoPlans) {
  const std::vector<float> whole = all_logits(Mesh(), 1, text_, {.reference_kernels = true});
  Decoder decoder(toy_checkpoint(), mesh_, 12);
  for (size_t start = 0, end = 4; end <= text_.size(); start = end++) {
    const std::vector<float> expected(whole.begin() + (end - 1) * kWords, whole.begin() + end * kWords);
    EXPECT_THAT(floats(decoder.append({text_.begin() + start, text_.begin() + end})),
                Pointwise(FloatNear(1e-4F), expected));
  }
  EXPECT_EQ(decoder.plans_compiled(), 2);
}

TEST_P(Gpt2OnMesh, AllReducesTheEmbeddingAndTwiceALayer) {
  Module module = forward_program(toy_checkpoint(), mesh_).module();
  PassManager(PassManager::pipeline("canonicalize", "insert-reshard"))
      .run(module, context_for(reference_kernels(), {{"ids", {DType::I64, {2, 4}}}}));
  Strings moves;
  for (const MoveReport& move : report_moves(module))
    moves.push_back(move.kind + " " + move.value.substr(0, 3));
  const int tp = mesh_.find_axis("tp");
  if (tp < 0 || mesh_.axes()[tp].size == 1) {
    EXPECT_THAT(moves, ElementsAre());
  } else {
    EXPECT_THAT(moves, ElementsAre("all_reduce emb", "all_reduce h.0", "all_reduce h.0", "all_reduce h.1",
                                   "all_reduce h.1"));
  }
}

TEST(Gpt2, RefusesAnAxisThatItCannotUse) {
  EXPECT_THAT(error_from([] { forward_program(toy_checkpoint(), Mesh::parse("pp=2")); }),
              testing::HasSubstr("'pp' is neither"));
}

TEST(Gpt2Tokenizer, SplitsWordsAsGpt2Does) {
  EXPECT_THAT(split_words("It's  42nd!? 'Tis\n\n\tnaïve 東京\u00A0x  "),
              ElementsAre("It", "'s", " ", " 42", "nd", "!?", " '", "Tis", "\n\n", "\t", "naïve", " 東京",
                          "\u00A0", "x", "  "));
}

TEST(Gpt2Tokenizer, MergesInOrderAndDecodesToTheSameBytes) {
  const Tokenizer tokenizer(
      {{"a", 0}, {"b", 1}, {"Ġ", 2}, {"ab", 3}, {"ba", 4}, {"Ġa", 5}, {"ÿ", 6}, {"<|endoftext|>", 7}},
      {{"b", "a"}, {"a", "b"}, {"Ġ", "a"}}, {.markers = {{"<|endoftext|>", 7}}});
  const std::string text = "aba ab a<|endoftext|>\xFF";
  EXPECT_THAT(tokenizer.encode(text), ElementsAre(0, 4, 2, 3, 5, 7, 6));
  std::string decoded;
  for (const int64_t id : tokenizer.encode(text)) decoded += tokenizer.decode(id);
  EXPECT_EQ(decoded, text);
}

}  // namespace
}  // namespace gpt2
