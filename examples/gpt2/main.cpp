// Generates text with GPT-2, sharded over a mesh, always taking the likeliest token.

#include <CLI/CLI.hpp>
#include <chrono>
#include <iomanip>
#include <iostream>

#include "examples/gpt2/model_files.h"

namespace gpt2 {
namespace {

using pirogue::Error;

struct Options {
  std::string model;
  std::string mesh = "tp=1";
  std::string prompt = "A pirogue is a small boat that";
  int tokens = 20;
  int threads = 0;
  std::string save;
  bool only_save = false;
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
  app.add_option("--threads", options.threads, "The total over all ranks; one a core by default")
      ->check(CLI::Range(1, 4096).description(""));
  app.add_option("--save", options.save, "Writes the forward program, with its weights and mesh, as a .pirb");
  app.add_flag("--print-ids", options.print_ids, "Prints token ids in place of text");
}

int64_t likeliest(const pirogue::Tensor& logits) {
  const std::span<const float> scores = logits.values<float>();
  return std::max_element(scores.begin(), scores.end()) - scores.begin();
}

void print_token(int64_t id, const Tokenizer& tokenizer, const Options& options) {
  std::cout << (options.print_ids ? std::to_string(id) + " " : tokenizer.decode(id)) << std::flush;
}

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void generate(const Ids& prompt, const Tokenizer& tokenizer, const pirogue::Mesh& mesh,
              const Options& options) {
  auto start = std::chrono::steady_clock::now();
  const Checkpoint checkpoint = read_checkpoint(options.model);
  const int64_t length = std::ssize(prompt) + options.tokens;
  if (length > checkpoint.longest_text) {
    throw Error(Error::Kind::BadInput, "the prompt's " + std::to_string(prompt.size()) + " tokens and " +
                                           std::to_string(options.tokens) +
                                           " more are too many: the model takes " +
                                           std::to_string(checkpoint.longest_text));
  }
  Decoder decoder(checkpoint, mesh, length, {.threads = options.threads});
  decoder.prepare(std::ssize(prompt));
  decoder.prepare(1);
  const double set_up = seconds_since(start);

  for (const int64_t id : prompt) print_token(id, tokenizer, options);
  start = std::chrono::steady_clock::now();
  int made = 0;
  for (Ids unread = prompt; made < options.tokens; ++made) {
    unread = {likeliest(decoder.append(unread))};
    if (tokenizer.ends_text(unread[0])) break;
    print_token(unread[0], tokenizer, options);
  }
  std::cout << std::endl;
  std::cerr << std::fixed << std::setprecision(2) << made << " tokens in " << seconds_since(start) << " s on "
            << options.mesh << ", after " << set_up << " s to load the weights and compile "
            << decoder.plans_compiled() << (decoder.plans_compiled() == 1 ? " plan\n" : " plans\n");
}

void run(const Options& options) {
  const pirogue::Mesh mesh = pirogue::Mesh::parse(options.mesh);
  check_mesh(mesh);
  if (!options.save.empty()) forward_program(read_checkpoint(options.model), mesh).save(options.save);
  if (options.only_save) return;

  const Tokenizer tokenizer = read_tokenizer(options.model);
  const Ids prompt = tokenizer.encode(options.prompt);
  if (prompt.empty()) throw Error(Error::Kind::BadInput, "the prompt is empty");
  if (options.tokens > 0) return generate(prompt, tokenizer, mesh, options);
  for (const int64_t id : prompt) print_token(id, tokenizer, options);
  std::cout << std::endl;
}

int fail(const std::exception& error, int status) {
  std::cerr << "gpt2: error: " << error.what() << "\n";
  return status;
}

}  // namespace
}  // namespace gpt2

int main(int argc, char** argv) {
  CLI::App app("Generates text with GPT-2, sharded over a mesh.", "gpt2");
  gpt2::Options options;
  gpt2::add_options(app, options);
  try {
    app.parse(argc, argv);
    options.only_save = !options.save.empty() && app.count("--prompt") == 0;
    gpt2::run(options);
    return 0;
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    return gpt2::fail(error, 2);
  } catch (const pirogue::Error& error) {
    return gpt2::fail(error, error.kind() == pirogue::Error::Kind::BadInput ? 2 : 1);
  } catch (const std::exception& error) {
    return gpt2::fail(error, 1);
  }
}
