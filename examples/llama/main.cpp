// Generates text with a Llama-style model, sharded over a mesh, or saves the model as a program.

#include <array>

#include "examples/common/checkpoint.h"
#include "examples/common/command.h"
#include "examples/common/generation.h"
#include "examples/common/tokenizer_files.h"
#include "examples/llama/model.h"

namespace llama {
namespace {

using pirogue::DType;
using pirogue::Error;

struct Options {
  std::string model;
  std::optional<std::string> mesh;
  std::string dtype = "f32";
  std::optional<DType> cache_dtype;
  std::vector<std::string> prompts = {"A pirogue is a small boat that"};
  std::vector<examples::Ids> ids;
  Sampling sampling;
  uint64_t seed = 0;

  bool print_ids = false;
  int tokens = 20;
  std::string save;
  int cache_tokens = 0;
  int cache_texts = 1;
  bool with_loss = false;
  examples::FineTuning tuning;
  std::optional<Weights> tuned;
};

const std::map<std::string, DType> kDTypes = {
    {"f32", DType::F32}, {"bf16", DType::BF16}, {"f16", DType::F16}};

void add_options(CLI::App& app, Options& options) {
  constexpr int kLargestCache = 1 << 24;
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  app.add_option("--model", options.model, "A Hugging Face model's folder")->type_name("DIR")->required();
  app.add_option("--mesh", options.mesh, "tp splits the weights, and dp the batch")->type_name("dp=2,tp=2");
  examples::add_choice(app, "--dtype", options.dtype, {"f32", "bf16", "f16"},
                       "What to compute in: f32 by default");
  CLI::Option* save =
      app.add_option(
             "--save", options.save,
             "Writes the program and stops: a .pirb with the weights, or a .pir from config.json alone")
          ->type_name("FILE");
  CLI::Option* cache = examples::add_count(app, "--cache", options.cache_tokens, 1, kLargestCache,
                                           "Saves the decoding step, with room for that many tokens")
                           ->needs(save);
  examples::add_count(app, "--batch", options.cache_texts, 1, kLargestCache,
                      "How many texts that cache holds")
      ->needs(cache);
  examples::add_choice(app, "--cache-dtype", {"f32", "bf16", "f16"},
                       "That of --dtype by default, or on a CPU with --weights f16", [&](size_t choice) {
                         options.cache_dtype = std::array{DType::F32, DType::BF16, DType::F16}[choice];
                       });
  CLI::Option* prompt =
      app.add_option("--prompt", options.prompts, "A text to continue; repeat it for several at once")
          ->allow_extra_args(false)
          ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
          ->excludes(save);
  app.add_option_function<examples::Ids>(
         "--ids", [&](const examples::Ids& ids) { options.ids.push_back(ids); },
         "The same as token ids, which needs no tokenizer.json")
      ->trigger_on_parse()
      ->type_name("1,15,20")
      ->excludes(prompt)
      ->delimiter(',')
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->excludes(save);
  app.add_option("--temperature", options.sampling.temperature,
                 "Samples: 1 by default with --top-k or --top-p, and else 0")
      ->excludes(save);
  app.add_option("--top-k", options.sampling.top_k, "Samples among so many of the likeliest tokens")
      ->excludes(save);
  app.add_option("--top-p", options.sampling.top_p,
                 "Samples among the fewest tokens that have so much of the chance")
      ->excludes(save);
  app.add_option("--seed", options.seed, "Of the sampling: 0 by default")->excludes(save);
  app.final_callback([&] {
    Sampling& sampling = options.sampling;
    if (app.count("--temperature") == 0 && app.count("--top-k") + app.count("--top-p") > 0)
      sampling.temperature = 1;
    if (sampling.temperature != 0 && !(sampling.temperature >= 1e-30 && sampling.temperature <= 1e30))
      throw Error(Error::Kind::BadInput, "--temperature must be 0, or from 1e-30 to 1e30");
    if (sampling.top_k < 0) throw Error(Error::Kind::BadInput, "--top-k must be 0, for all, or more");
    if (!(sampling.top_p > 0 && sampling.top_p <= 1))
      throw Error(Error::Kind::BadInput, "--top-p must be above 0, and 1 at most");
  });
  app.add_flag("--print-ids", options.print_ids, "Prints token ids in place of text");
  examples::add_count(app, "--tokens", options.tokens, 0, examples::kMostTokens,
                      "How many tokens to add, unless the text ends sooner: 20 by default");
  examples::add_training_options(app, options.tuning, options.with_loss);
  cache->excludes("--with-loss");
  app.footer(R"(Examples:
  Continue a text on three ranks:
    llama --model DIR --mesh tp=3 --prompt 'The river' --tokens 20
  Save the model with its weights, or only its program, to plan for:
    llama --model DIR --mesh dp=2,tp=2 --save llama.pirb
    llama --model examples/llama/70b --dtype bf16 --save 70b.pir)");
}

pirogue::Program program_for(const Config& config, std::optional<Cache> cache, bool with_loss,
                             const Options& options) {
  std::optional<Weights> weights = options.tuned;
  if (!weights && !options.save.ends_with(".pir")) weights = read_weights(options.model);
  if (cache) cache->dtype = options.cache_dtype;
  BuildOptions build{kDTypes.at(options.dtype), cache, with_loss};
  if (cache && options.save.empty()) build.sampling = options.sampling;
  pirogue::Program program = build_program(config, weights ? &*weights : nullptr, build);
  if (options.mesh) shard_as_usual(program, config, pirogue::Mesh::parse(*options.mesh));
  return program;
}

examples::Tokenizer tokenizer_in(const std::string& folder) {
  try {
    return examples::read_tokenizer(folder);
  } catch (const Error& error) {
    throw Error(error.kind(), error.what() + std::string("; give the text with --ids"));
  }
}

void generate(const Config& config, const Options& options, const examples::Ranks& ranks,
              examples::Progress& progress) {
  progress.show("reading the tokenizer");
  std::optional<examples::Tokenizer> tokenizer;
  std::vector<examples::Ids> prompts = options.ids;
  if (prompts.empty()) {
    tokenizer = tokenizer_in(options.model);
    for (const std::string& text : options.prompts) prompts.push_back(tokenizer->encode(text));
  }

  const examples::Generation generation{
      .prompts = prompts,
      .tokens = options.tokens,
      .end_tokens = examples::read_end_tokens(options.model).value_or(examples::Ids{}),
      .spell =
          [&](int64_t id) {
            return tokenizer && !options.print_ids ? tokenizer->decode(id) : std::to_string(id) + " ";
          },
      .prints = ranks.has_first()};
  for (const auto& prompt : prompts) {
    for (const int64_t id : prompt) {
      if (id >= 0 && id < config.vocabulary) continue;
      throw Error(Error::Kind::BadInput, "the prompt has the token " + std::to_string(id) +
                                             ", but the model's are 0 to " +
                                             std::to_string(config.vocabulary - 1));
    }
  }
  const auto make_decoder = [&] {
    const Cache cache{std::ssize(prompts), generation.length_within(config.longest_text)};
    examples::Decoder decoder(ranks.narrowed(program_for(config, cache, false, options)), ranks.options,
                              ranks.job);
    decoder.set_seed(options.seed);
    return decoder;
  };
  generation.run(make_decoder, options.mesh.value_or("one rank"), progress);
}

void run(Options options, const examples::Ranks& ranks, examples::Progress& progress) {
  const Config config = read_config(options.model + "/config.json");
  if (!options.cache_dtype && ranks.weights && options.dtype == "f32" &&
      ranks.options.device == pirogue::Device::Cpu)
    options.cache_dtype = DType::F16;
  if (!options.tuning.text_file.empty()) {
    options.tuned = read_weights(options.model);
    options.tuning.run(program_for(config, {}, true, options), examples::read_tokenizer(options.model), ranks,
                       options.tuned->tensors);
  }
  if (options.save.empty()) return generate(config, options, ranks, progress);
  if (!ranks.has_first()) return;
  progress.show("saving the program");
  const Cache cache{options.cache_texts, options.cache_tokens};
  const pirogue::Program program =
      program_for(config, cache.tokens > 0 ? std::optional(cache) : std::nullopt, options.with_loss, options);
  ranks.narrowed(program, pirogue::Narrowing::Now).save(options.save);
}

}  // namespace
}  // namespace llama

int main(int argc, char** argv) {
  CLI::App app("Generates text with a Llama-style model, sharded over a mesh.", "llama");
  llama::Options options;
  llama::add_options(app, options);
  return examples::run_command(app, argc, argv,
                               [&](const examples::Ranks& ranks, examples::Progress& progress) {
                                 llama::run(options, ranks, progress);
                               });
}
