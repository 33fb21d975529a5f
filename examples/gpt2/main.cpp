// Generates text with GPT-2, sharded over a mesh, always taking the likeliest token.

#include "examples/common/checkpoint.h"
#include "examples/common/command.h"
#include "examples/common/generation.h"
#include "examples/common/tokenizer_files.h"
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
  bool with_loss = false;
  examples::FineTuning tuning;
};

void add_options(CLI::App& app, Options& options) {
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  app.add_option(
         "--model", options.model,
         "A folder with config.json, model.safetensors, and tokenizer.json or vocab.json and merges.txt")
      ->type_name("DIR")
      ->required();
  app.add_option("--mesh", options.mesh, "tp splits the weights, and dp the batch")->type_name("dp=2,tp=2");
  app.add_option("--prompt", options.prompt, "The text to continue");
  examples::add_count(app, "--tokens", options.tokens, 0, examples::kMostTokens,
                      "How many tokens to add, unless the text ends sooner: 20 by default");
  app.add_option("--save", options.save,
                 "Writes the forward program, with its weights and any mesh, as a .pirb")
      ->type_name("FILE");
  app.add_flag("--print-ids", options.print_ids, "Prints token ids in place of text");
  examples::add_training_options(app, options.tuning, options.with_loss);
  app.footer(R"(Examples:
  Continue a text on two ranks:
    gpt2 --model DIR --mesh tp=2 --prompt 'The river' --tokens 20
  Save the model as a program for pir-run and pir-opt:
    gpt2 --model DIR --save gpt2.pirb
  Fine-tune it on a text, and see what it then writes:
    gpt2 --model DIR --mesh dp=2 --train book.txt --steps 100 --prompt 'The river')");
}

Ids usual_end_tokens(const examples::Tokenizer& tokenizer) {
  const auto end = tokenizer.rules().markers.find("<|endoftext|>");
  return end != tokenizer.rules().markers.end() ? Ids{end->second} : Ids{};
}

void generate(const Checkpoint& checkpoint, const pirogue::Mesh& mesh, const Options& options,
              const examples::Ranks& ranks, examples::Progress& progress) {
  progress.show("reading the tokenizer");
  const examples::Tokenizer tokenizer = examples::read_tokenizer(options.model);
  const examples::Generation generation{
      .prompts = {tokenizer.encode(options.prompt)},
      .tokens = options.tokens,
      .end_tokens = examples::read_end_tokens(options.model).value_or(usual_end_tokens(tokenizer)),
      .spell =
          [&](int64_t id) { return options.print_ids ? std::to_string(id) + " " : tokenizer.decode(id); },
      .prints = ranks.has_first()};
  const auto make_decoder = [&] {
    const int64_t capacity = generation.length_within(checkpoint.longest_text);
    return examples::Decoder(ranks.narrowed(decoding_program(checkpoint, mesh, capacity)), ranks.options,
                             ranks.job);
  };
  generation.run(make_decoder, options.mesh, progress);
}

void run(const Options& options, const examples::Ranks& ranks, examples::Progress& progress) {
  const pirogue::Mesh mesh = pirogue::Mesh::parse(options.mesh);
  check_mesh(mesh);
  Checkpoint checkpoint = read_checkpoint(options.model);
  if (!options.tuning.text_file.empty())
    options.tuning.run(loss_program(checkpoint, mesh), examples::read_tokenizer(options.model), ranks,
                       checkpoint.weights);
  if (!options.save.empty() && ranks.has_first()) {
    progress.show("saving the program");
    const pirogue::Program program = (options.with_loss ? loss_program : forward_program)(
        checkpoint, options.has_mesh ? mesh : pirogue::Mesh());
    ranks.narrowed(program, pirogue::Narrowing::Now).save(options.save);
  }
  if (!options.only_save) generate(checkpoint, mesh, options, ranks, progress);
}

}  // namespace
}  // namespace gpt2

int main(int argc, char** argv) {
  CLI::App app("Generates text with GPT-2, sharded over a mesh.", "gpt2");
  gpt2::Options options;
  gpt2::add_options(app, options);
  return examples::run_command(app, argc, argv,
                               [&](const examples::Ranks& ranks, examples::Progress& progress) {
                                 options.only_save = !options.save.empty() && app.count("--prompt") == 0;
                                 options.has_mesh = app.count("--mesh") > 0;
                                 gpt2::run(options, ranks, progress);
                               });
}
