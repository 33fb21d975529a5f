// GPT-2 at a toy size. tests/oracle/gpt2.py compares the real model with transformers.

#include <gmock/gmock.h>

#include <cmath>

#include "examples/common/tokenizer_files.h"
#include "interpreter/compile/executable.h"
#include "passes/pipeline.h"
#include "passes/spmd/report.h"
#include "tests/examples/toy_gpt2.h"
#include "tests/support/errors.h"
#include "tests/support/float_vectors.h"
#include "tests/support/scratch.h"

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
  PassManager(Stage::Import, Stage::Shard)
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

TEST(Gpt2, UsesAStoredHead) {
  const Ids text = {5, 100, 0};
  std::vector<float> doubled = all_logits(Mesh(), 1, text);
  for (float& logit : doubled) logit *= 2;
  Checkpoint checkpoint = toy_checkpoint();
  checkpoint.weights["lm_head.weight"] =
      evaluate("scale", {checkpoint.weights.at("wte.weight")}, {{"scale", 2}})[0];
  Session session{Model(forward_program(checkpoint, Mesh::parse("tp=2")))};
  EXPECT_THAT(floats(session.run({{"ids", Tensor::of({1, 3}, text)}})[0]),
              Pointwise(FloatNear(1e-4F), doubled));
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

TEST(Gpt2Tokenizer, ReadsATokenizerJsonThatNamesNoType) {
  const Scratch folder;
  folder.write("tokenizer.json", R"({"added_tokens": [{"id": 3, "content": "<pad>"}],
      "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false}, "post_processor": {"type": "ByteLevel"},
      "model": {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}})");
  EXPECT_THAT(examples::read_tokenizer(folder.folder()).encode("ab<pad>b"), ElementsAre(2, 3, 1));
}

TEST(Gpt2Tokenizer, TakesTheTokensThatEachFileAdds) {
  const Scratch folder;
  folder.write("vocab.json", R"({"a": 0, "b": 1, "ab": 2, "ba": 3, "bb": 4})");
  folder.write("merges.txt", "#version: 0.2\na b\n");
  const auto encode = [&](const char* text) {
    return examples::read_tokenizer(folder.folder()).encode(text);
  };
  EXPECT_THAT(encode("abba"), ElementsAre(2, 1, 0));
  folder.write("special_tokens_map.json", R"({"sep_token": "bb"})");
  EXPECT_THAT(encode("abba"), ElementsAre(0, 4, 0));
  folder.write("added_tokens.json", R"({"<user>": 5})");
  folder.write("tokenizer_config.json",
               R"({"added_tokens_decoder": {"6": {"content": "<bot>"}}, "pad_token": null})");
  EXPECT_THAT(encode("<user>ab<bot>"), ElementsAre(5, 2, 6));
  EXPECT_EQ(examples::read_tokenizer(folder.folder()).decode(5), "<user>");
  folder.write("tokenizer_config.json", R"({"add_prefix_space": true})");
  EXPECT_THAT(error_from([&] { encode("a"); }), testing::HasSubstr("its add_prefix_space is true"));
}

}  // namespace
}  // namespace gpt2
