// The Llama example against transformers' logits for tiny models. `./dev oracle llama --keep` makes both.

#include <gmock/gmock.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "examples/common/decoder.h"
#include "examples/common/tokenizer_files.h"
#include "examples/llama/model.h"
#include "frontend/files/mapped_file.h"
#include "frontend/plan_file.h"
#include "interpreter/compile/executable.h"
#include "ir/sharding/annotations.h"
#include "ir/text.h"
#include "passes/pipeline.h"
#include "passes/spmd/report.h"
#include "tests/support/errors.h"
#include "tests/support/scratch.h"

namespace llama {
namespace {

using namespace pirogue;
using nlohmann::json;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;

constexpr const char* kExample = PIROGUE_SOURCE_DIR "/examples/llama/";

struct TinyModel {
  explicit TinyModel(const std::string& name)
      : folder(PIROGUE_SOURCE_DIR "/tests/examples/llama_models/" + name),
        config(read_config(folder + "/config.json")),
        weights(read_weights(folder)),
        expected(read_safetensors(folder + "/expected.safetensors")) {}

  Program program(const std::string& mesh, const BuildOptions& options = {}) const {
    Program program = build_program(config, &weights, options);
    if (!mesh.empty()) shard_as_usual(program, config, Mesh::parse(mesh));
    return program;
  }

  std::span<const float> logits() const { return expected.at("logits").values<float>(); }

  // As pir-run's --check has it: relative to the largest value.
  void expect_logits(const Tensor& actual, std::span<const float> wanted, float tolerance = 1e-4F) const {
    const std::span<const float> got = actual.values<float>();
    EXPECT_THAT(std::vector(got.begin(), got.end()),
                Pointwise(FloatNear(tolerance * std::ranges::max(logits())),
                          std::vector(wanted.begin(), wanted.end())));
  }

  std::string folder;
  Config config;
  Weights weights;
  std::map<std::string, Tensor> expected;
};

// The models have 1 to 4 key heads, so these meshes divide them, do not, and outnumber them.
class LlamaOnMesh : public testing::TestWithParam<const char*> {
 protected:
  const std::vector<TinyModel> models_ = {TinyModel("grouped"), TinyModel("tied"),  TinyModel("one_key_head"),
                                          TinyModel("qwen2"),   TinyModel("qwen3"), TinyModel("ernie")};
};

INSTANTIATE_TEST_SUITE_P(, LlamaOnMesh, testing::Values("", "tp=2", "tp=3", "tp=8", "dp=2,tp=2"));

TEST_P(LlamaOnMesh, GivesTheLogitsOfTransformers) {
  for (const TinyModel& model : models_) {
    SCOPED_TRACE(model.folder);
    Session session{Model(model.program(GetParam()))};
    model.expect_logits(session.run({{"ids", model.expected.at("ids")}})[0], model.logits());
  }
}

TEST_P(LlamaOnMesh, GivesThemWithACacheToo) {
  for (const TinyModel& model : models_) {
    SCOPED_TRACE(model.folder);
    examples::Decoder decoder(model.program(GetParam(), {.cache = Cache{.tokens = 13}}));
    const int64_t* ids = model.expected.at("ids").values<int64_t>().data();
    const int64_t words = model.config.vocabulary;
    int64_t start = 0;
    for (const int64_t end : {4, 5, 6, 10, 11}) {
      model.expect_logits(decoder.append({ids + start, ids + end}),
                          model.logits().subspan((end - 1) * words, words));
      start = end;
    }
    EXPECT_EQ(decoder.plans_compiled(), 2);
  }
}

TEST_P(LlamaOnMesh, ContinuesTextsOfUnequalLengthsAsTransformersWould) {
  for (const TinyModel& model : models_) {
    SCOPED_TRACE(model.folder);
    examples::Decoder decoder(model.program(GetParam(), {.cache = Cache{3, 11}, .sampling = Sampling{}}));
    const int64_t* ids = model.expected.at("ids").values<int64_t>().data();
    const int64_t words = model.config.vocabulary;
    std::vector<int64_t> read = {0, 0, 0};
    for (const Ints& counts : {Ints{2, 6, 4}, {1, 1, 1}, {3, 1, 2}}) {
      std::vector<examples::Ids> texts;
      examples::Ids likeliest;
      for (int text = 0; text < 3; ++text) {
        texts.emplace_back(ids + 11 * text + read[text], ids + 11 * text + read[text] + counts[text]);
        const auto logits =
            model.logits().subspan((11 * text + (read[text] += counts[text]) - 1) * words, words);
        likeliest.push_back(std::ranges::max_element(logits) - logits.begin());
      }
      EXPECT_EQ(decoder.next_after(texts), likeliest);
    }
  }
}

TEST_P(LlamaOnMesh, ReadsNarrowWeightsAndANarrowCacheAsOneRankOfPlainKernelsDoes) {
  for (const TinyModel& model : {models_[0], models_[1], models_[5]}) {
    SCOPED_TRACE(model.folder);
    const auto logits = [&](const char* mesh, bool is_plain) {
      const Program program = model.program(mesh, {.cache = Cache{1, 13, DType::F16}});
      examples::Decoder decoder(narrow_weights(program, WeightFormat::Int8), {.reference_kernels = is_plain});
      decoder.append({3, 1, 4, 1, 5});
      return decoder.append({9});
    };
    const Tensor wanted = logits("", true);
    model.expect_logits(logits(GetParam(), false), wanted.values<float>(), 2e-3F);
  }
}

TEST(Llama, SamplesWithTheChancesThatItsSettingsLeave) {
  constexpr int64_t kDraws = 4000;
  const std::vector<float> chances = {0.05F, 0.4F, 0.1F, 0.25F, 0.2F};
  const std::pair<Sampling, std::vector<double>> cases[] = {{{0, 0, 1}, {0, 1, 0, 0, 0}},
                                                            {{1, 0, 1}, {5, 40, 10, 25, 20}},
                                                            {{0.5, 0, 1}, {25, 1600, 100, 625, 400}},
                                                            {{1, 2, 1}, {0, 40, 0, 25, 0}},
                                                            {{1, 0, 0.7}, {0, 40, 0, 25, 20}},
                                                            {{1, 3, 0.7}, {0, 40, 0, 25, 0}},
                                                            {{1, 0, 1e-6}, {0, 1, 0, 0, 0}}};
  for (const auto& [sampling, shares] : cases) {
    Builder b(Mesh::parse("tp=2"));
    const Expr row = b.op("log", {b.constant(Tensor::of({1, 5}, chances))});
    b.output("tokens", sample(b, b.op("expand", {row}, {{"shape", {kDraws, 5}}}).shard("[_, tp]"), sampling));
    const Tensor tokens = Session(Model(b.build())).run({})[0];
    for (int64_t token = 0; token < 5; ++token) {
      const double chance = shares[token] / std::accumulate(shares.begin(), shares.end(), 0.0);
      EXPECT_NEAR(std::ranges::count(tokens.values<int64_t>(), token), kDraws * chance,
                  4 * std::sqrt(kDraws * chance * (1 - chance)))
          << sampling.temperature << " " << sampling.top_k << " " << sampling.top_p;
    }
  }
}

TEST(Llama, SamplesWithoutGatheringTheVocabulary) {
  for (const Sampling& sampling : {Sampling{}, Sampling{1, 0, 0.9}, Sampling{0.8, 50, 0.9}}) {
    Builder b(Mesh::parse("tp=2"));
    b.output("tokens", sample(b, b.input("logits", DType::F32, {1, 50000}).shard("[_, tp]"), sampling));
    Session session{Model(b.build())};
    session.run({{"logits", Tensor(DType::F32, {1, 50000})}});
    EXPECT_LT(session.bytes_received()[0], 1000);
  }
}

// Negating the head negates the logits.
TEST(Llama, UsesAStoredHeadThoughTheConfigTiesIt) {
  TinyModel model("tied");
  const auto logits = [&] {
    return Session(Model(model.program("tp=2"))).run({{"ids", model.expected.at("ids")}})[0];
  };
  const Tensor embedding = model.weights.tensors.at("model.embed_tokens.weight");
  model.weights.tensors["lm_head.weight"] = evaluate("scale", {embedding}, {{"scale", -1}})[0];
  model.expect_logits(evaluate("scale", {logits()}, {{"scale", -1}})[0], model.logits());

  model.weights.tensors["lm_head.weight"] = embedding;
  EXPECT_FALSE(model.program("").module().weights.contains("lm_head.weight"));
  model.weights.tensors.erase("model.embed_tokens.weight");
  model.expect_logits(logits(), model.logits());
}

TEST(Llama, ComputesInBf16) {
  const TinyModel model("grouped");
  Session session{Model(model.program("tp=2", {.dtype = DType::BF16}))};
  model.expect_logits(session.run({{"ids", model.expected.at("ids")}})[0], model.logits(), 5e-2F);
}

TEST(Llama, TakesItsWeightsLaterFromAnIndex) {
  const TinyModel model("grouped");
  Program program = Program::parse(build_program(model.config, nullptr).text());
  program.load_weights(model.folder + "/model.safetensors.index.json");
  model.expect_logits(Session(Model(program)).run({{"ids", model.expected.at("ids")}})[0], model.logits());
}

TEST(Llama, ThePlanFileIsTheExamplesOwnSharding) {
  for (const auto& [name, mesh] : {std::pair("grouped", "dp=3,tp=2"), std::pair("tied", "dp=1,tp=3")}) {
    const TinyModel model(name);
    Module module = model.program("").module();
    module.add_mesh(Mesh::parse(mesh));
    const MappedFile plan(std::string(kExample) + "tensor_parallel.plan");
    annotate(module, read_plan(plan.bytes(), plan.path(), module));
    EXPECT_EQ(print_module(module), model.program(mesh).text());
  }
}

TEST(Llama, The70bConfigurationHasThePublishedSize) {
  const Program program = build_program(read_config(std::string(kExample) + "70b/config.json"), nullptr);
  int64_t count = 0;
  for (const Op* op : ops_of(program.module(), OpKind::Parameter))
    count += program.module().type(op->results[0]).size();
  // Two vocabularies and a norm; and in each layer q and o, k and v, the MLP's three, and two norms.
  constexpr int64_t kWidth = 8192;
  EXPECT_EQ(count, kWidth * (2 * 128256 + 1 + 80 * (2 * kWidth + 2 * 1024 + 3 * 28672 + 2)));
  EXPECT_EQ(count / 100'000'000, 705);
}

// The moves of a decoding step of the 70b configuration's first layer, under the usual plan.
Strings moves_of_a_step(const char* mesh, int64_t tokens) {
  Config config = read_config(std::string(kExample) + "70b/config.json");
  config.layers = 1;
  Program program = build_program(config, nullptr, {DType::BF16, Cache{16, 4096}});
  shard_as_usual(program, config, Mesh::parse(mesh));
  Module module = program.module();
  PassManager(Stage::Import, Stage::Shard)
      .run(module, context_for(reference_kernels(), {{"ids", {DType::I64, {16, tokens}}}}));
  Strings moves;
  for (const MoveReport& move : report_moves(module)) moves.push_back(move.kind + " " + move.value);
  return moves;
}

TEST(Llama, TheUsualPlanAllReducesTheEmbeddingAndTwiceALayer) {
  for (const int64_t tokens : {1, 2048}) {
    EXPECT_THAT(moves_of_a_step("dp=8,tp=8", tokens),
                testing::ElementsAre("all_reduce embed.output", "all_reduce layers.0.self_attn.output",
                                     "all_reduce layers.0.mlp.output"));
  }
}

TEST(Llama, TheCacheStaysPutWhenTheRanksDoNotDivideTheKeyHeads) {
  for (const char* mesh : {"tp=3", "tp=16"}) {
    EXPECT_THAT(moves_of_a_step(mesh, 1),
                testing::Each(testing::ContainsRegex("[.](output|queries|attention)$")));
  }
}

// The "grouped" model's config.json with `changes`, where null takes a setting out.
Config changed_config(const char* changes) {
  json config = json::parse(std::ifstream(TinyModel("grouped").folder + "/config.json"));
  config.merge_patch(json::parse(changes));
  const Scratch scratch;
  return read_config(scratch.write("config.json", config.dump()));
}

TEST(LlamaConfig, ReadsTheOlderSpellingOfTheRotarySettings) {
  EXPECT_EQ(changed_config(R"({"rope_parameters": null, "rope_theta": 50, "rope_scaling": {"type": "llama3",
                               "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4,
                               "original_max_position_embeddings": 32}})")
                .frequencies,
            TinyModel("grouped").config.frequencies);
}

TEST(LlamaConfig, RefusesWhatItCannotBuildByName) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"model_type": "gemma"})", R"(its model_type is "gemma", but must be "llama")"},
      {R"({"hidden_act": "gelu"})", "its hidden_act is"},
      {R"({"model_type": "qwen2", "use_sliding_window": true})", "its use_sliding_window is true"},
      {R"({"sliding_window": 8})", "its sliding_window is 8"},
      {R"({"quantization_config": {"bits": 4}})", "its quantization_config is"},
      {R"({"rope_parameters": {"rope_type": "yarn"}})", R"(its rope_type is "yarn")"},
      {R"({"rope_parameters": {"partial_rotary_factor": 0.5}})", "its partial_rotary_factor is 0.5"},
      {R"({"rope_parameters": {"factor": null}})", "it has no factor"},
      {R"({"rope_parameters": {"high_freq_factor": 1}})", "its high_freq_factor is 1"},
      {R"({"rope_parameters": 3})", "its rope_parameters is 3"},
      {R"({"num_key_value_heads": 3})", "its num_key_value_heads is 3"},
      {R"({"num_attention_heads": 0})", "its num_attention_heads is 0"},
      {R"({"num_hidden_layers": 1e9})", "its num_hidden_layers is"},
      {R"({"vocab_size": 18446744073709551615})", "its vocab_size is"},
      {R"({"hidden_size": "24"})", "its hidden_size is"},
      {R"({"intermediate_size": null})", "it has no intermediate_size"},
      {R"({"head_dim": 7})", "its head_dim is 7"},
      {"[]", "it is not a JSON object"}};
  for (const auto& item : cases) {
    EXPECT_THAT(error_from([&] { changed_config(item.first); }),
                HasSubstr(std::string("config.json: ") + item.second));
  }
}

TEST(Llama, RefusesWeightsOfAnotherNetworkAndAxesThatItCannotUse) {
  const TinyModel model("grouped");
  const auto error_with = [&](const char* changes) {
    return error_from([&] { build_program(changed_config(changes), &model.weights); });
  };
  EXPECT_THAT(error_with(R"({"num_hidden_layers": 3})"),
              HasSubstr("index.json: it has no tensor 'model.layers.2.input_layernorm.weight'"));
  EXPECT_THAT(error_with(R"({"num_key_value_heads": 2})"),
              HasSubstr("k_proj.weight' is [32, 24], but config.json makes it [16, 24]"));
  EXPECT_THAT(error_from([&] { model.program("pp=2"); }), HasSubstr("an axis 'pp'"));
}

TEST(LlamaTokenizer, SplitsWordsByEachRule) {
  using examples::WordRule;
  EXPECT_THAT(split_words("DON'T (go 12345!\n\n  \n  x", WordRule::Llama3),
              testing::ElementsAre("DON", "'T", " (", "go", " ", "123", "45", "!\n\n", "  \n", " ", " x"));
  EXPECT_THAT(split_words("in  18x y", WordRule::Gpt2WithLoneDigits),
              testing::ElementsAre("in", "  ", "1", "8", "x", " y"));
}

TEST(LlamaTokenizer, FollowsItsFileOrRefusesIt) {
  json file = json::parse(R"({
    "added_tokens": [{"id": 7, "content": "<s>"}, {"id": 8, "content": "<s>!"}],
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
    "post_processor": {"type": "TemplateProcessing", "special_tokens": {"<s>": {"ids": [7]}},
                       "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]},
    "model": {"type": "BPE", "ignore_merges": true, "merges": ["a b"], "vocab": {"a": 0, "b": 1, "ab": 2, "ba": 3}}})");
  const Scratch scratch;
  const auto read = [&] {
    scratch.write("tokenizer.json", file.dump());
    return examples::read_tokenizer(scratch.folder());
  };
  EXPECT_THAT(read().encode("aba<s>!ba<s>"), testing::ElementsAre(7, 2, 0, 8, 3, 7));
  EXPECT_EQ(read().decode(8), "<s>!");
  file["pre_tokenizer"]["type"] = "Metaspace";
  EXPECT_THAT(error_from(read), HasSubstr("its pre_tokenizer is of a kind that is not supported"));
}

}  // namespace
}  // namespace llama
