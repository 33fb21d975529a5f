// Generates text with a Llama-style model, sharded over a mesh, or saves the model as a program.

#include "examples/common/command.h"
#include "examples/common/generation.h"
#include "examples/llama/model.h"
#include "examples/llama/tokenizer_file.h"

namespace llama {
namespace {

using pirogue::DType;
using pirogue::Error;

struct Options {
  std::string model;
  std::optional<std::string> mesh;
  std::string dtype = "f32";
  std::string prompt = "A pirogue is a small boat that";
  examples::Ids ids;
  bool print_ids = false;
  int tokens = 20;
  std::string save;
  Cache cache;
};

const std::map<std::string, DType> kDTypes = {
    {"f32", DType::F32}, {"bf16", DType::BF16}, {"f16", DType::F16}};

void add_options(CLI::App& app, Options& options) {
  const CLI::Validator positive = CLI::Range(1, 1 << 24).description("");
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  app.add_option("--model", options.model, "A Hugging Face model's folder")->required();
  app.add_option("--mesh", options.mesh, "tp splits the weights, and dp the batch");
  app.add_option("--dtype", options.dtype, "What to compute in")
      ->capture_default_str()
      ->check(CLI::IsMember({"f32", "bf16", "f16"}));
  CLI::Option* save = app.add_option(
      "--save", options.save,
      "Writes the program and stops: a .pirb with the weights, or a .pir from config.json alone");
  CLI::Option* cache = app.add_option("--cache", options.cache.tokens,
                                      "Saves the decoding step, with room for that many tokens")
                           ->check(positive)
                           ->needs(save);
  app.add_option("--batch", options.cache.texts, "How many texts that cache holds")
      ->check(positive)
      ->needs(cache);
  CLI::Option* prompt = app.add_option("--prompt", options.prompt, "The text to continue")->excludes(save);
  app.add_option("--ids", options.ids, "The same as token ids, which needs no tokenizer.json: 1,15,20")
      ->excludes(prompt)
      ->delimiter(',')
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->excludes(save);
  app.add_flag("--print-ids", options.print_ids, "Prints token ids in place of text");
  app.add_option("--tokens", options.tokens, "How many tokens to add, unless the text ends sooner")
      ->capture_default_str()
      ->check(CLI::Range(0, 1 << 30).description(""));
}

pirogue::Program program_for(const Config& config, std::optional<Cache> cache, const Options& options) {
  std::optional<Weights> weights;
  if (!options.save.ends_with(".pir")) weights = read_weights(options.model);
  pirogue::Program program =
      build_program(config, weights ? &*weights : nullptr, {kDTypes.at(options.dtype), cache});
  if (options.mesh) shard_as_usual(program, config, pirogue::Mesh::parse(*options.mesh));
  return program;
}

void generate(const Config& config, const Options& options, const examples::Ranks& ranks) {
  std::optional<examples::Tokenizer> tokenizer;
  if (options.ids.empty()) tokenizer = read_tokenizer(options.model + "/tokenizer.json");
  const examples::Generation generation{
      .prompt = tokenizer ? tokenizer->encode(options.prompt) : options.ids,
      .tokens = options.tokens,
      .ends_text = [&](int64_t id) { return std::ranges::count(config.end_tokens, id) > 0; },
      .spell =
          [&](int64_t id) {
            return tokenizer && !options.print_ids ? tokenizer->decode(id) : std::to_string(id) + " ";
          }};
  for (const int64_t id : generation.prompt) {
    if (id >= 0 && id < config.vocabulary) continue;
    throw Error(Error::Kind::BadInput, "the prompt has the token " + std::to_string(id) +
                                           ", but the model's are 0 to " +
                                           std::to_string(config.vocabulary - 1));
  }
  const auto make_decoder = [&] {
    const Cache cache{.tokens = generation.length_within(config.longest_text)};
    return examples::Decoder(program_for(config, cache, options), ranks.options, ranks.job);
  };
  generation.run(make_decoder, options.mesh.value_or("one rank"));
}

void run(const Options& options, const examples::Ranks& ranks) {
  const Config config = read_config(options.model + "/config.json");
  if (options.save.empty()) return generate(config, options, ranks);
  if (!ranks.has_first()) return;
  const bool decodes = options.cache.tokens > 0;
  program_for(config, decodes ? std::optional(options.cache) : std::nullopt, options).save(options.save);
}

}  // namespace
}  // namespace llama

int main(int argc, char** argv) {
  CLI::App app("Generates text with a Llama-style model, sharded over a mesh.", "llama");
  llama::Options options;
  llama::add_options(app, options);
  return examples::run_command(app, argc, argv,
                               [&](const examples::Ranks& ranks) { llama::run(options, ranks); });
}
