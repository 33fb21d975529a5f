// Generates text with GPT-2, sharded over a mesh, always taking the likeliest token.

#include "examples/common/command.h"
#include "examples/common/generation.h"
#include "examples/gpt2/model_files.h"

namespace gpt2 {
namespace {

struct Options {
  std::string model;
  std::string mesh = "tp=1";
  std::string prompt = "A pirogue is a small boat that";
  int tokens = 20;
  std::string save;
  bool only_save = false;
  bool has_mesh = false;
  bool print_ids = false;
};

void add_options(CLI::App& app, Options& options) {
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  app.add_option("--model", options.model,
                 "A folder with config.json, model.safetensors, vocab.json and merges.txt")
      ->required();
  app.add_option("--mesh", options.mesh, "tp splits the weights, and dp the batch")->capture_default_str();
  app.add_option("--prompt", options.prompt, "The text to continue");
  app.add_option("--tokens", options.tokens, "How many tokens to add, unless the text ends sooner")
      ->capture_default_str()
      ->check(CLI::Range(0, 1 << 30).description(""));
  app.add_option("--save", options.save,
                 "Writes the forward program, with its weights and any mesh, as a .pirb");
  app.add_flag("--print-ids", options.print_ids, "Prints token ids in place of text");
}

void generate(const pirogue::Mesh& mesh, const Options& options, const examples::Ranks& ranks) {
  const examples::Tokenizer tokenizer = read_tokenizer(options.model);
  const auto& markers = tokenizer.rules().markers;
  const examples::Generation generation{
      .prompt = tokenizer.encode(options.prompt),
      .tokens = options.tokens,
      .ends_text = [&](int64_t id) { return !markers.empty() && id == markers.begin()->second; },
      .spell =
          [&](int64_t id) { return options.print_ids ? std::to_string(id) + " " : tokenizer.decode(id); }};
  const auto make_decoder = [&]() -> examples::Decoder {
    const Checkpoint checkpoint = read_checkpoint(options.model);
    return Decoder(checkpoint, mesh, generation.length_within(checkpoint.longest_text), ranks.options,
                   ranks.job);
  };
  generation.run(make_decoder, options.mesh);
}

void run(const Options& options, const examples::Ranks& ranks) {
  const pirogue::Mesh mesh = pirogue::Mesh::parse(options.mesh);
  check_mesh(mesh);
  if (!options.save.empty() && ranks.has_first())
    forward_program(read_checkpoint(options.model), options.has_mesh ? mesh : pirogue::Mesh())
        .save(options.save);
  if (!options.only_save) generate(mesh, options, ranks);
}

}  // namespace
}  // namespace gpt2

int main(int argc, char** argv) {
  CLI::App app("Generates text with GPT-2, sharded over a mesh.", "gpt2");
  gpt2::Options options;
  gpt2::add_options(app, options);
  return examples::run_command(app, argc, argv, [&](const examples::Ranks& ranks) {
    options.only_save = !options.save.empty() && app.count("--prompt") == 0;
    options.has_mesh = app.count("--mesh") > 0;
    gpt2::run(options, ranks);
  });
}
