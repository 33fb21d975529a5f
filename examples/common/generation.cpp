#include "examples/common/generation.h"

#include <algorithm>
#include <chrono>
#include <iomanip>
#include <iostream>

#include "tools/tool.h"

namespace examples {
namespace {

using pirogue::Error;

int64_t likeliest(const pirogue::Tensor& logits) {
  const std::span<const float> scores = logits.values<float>();
  return std::max_element(scores.begin(), scores.end()) - scores.begin();
}

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

int64_t Generation::length_within(int64_t longest_text) const {
  if (std::ssize(prompt) + tokens <= longest_text) return std::ssize(prompt) + tokens;
  throw Error(Error::Kind::BadInput, "the prompt's " + std::to_string(prompt.size()) + " tokens and " +
                                         std::to_string(tokens) + " more are too many: the model takes " +
                                         std::to_string(longest_text));
}

void Generation::run(const std::function<Decoder()>& make_decoder, const std::string& mesh,
                     pirogue::tools::Progress& progress) const {
  if (prompt.empty()) throw Error(Error::Kind::BadInput, "the prompt is empty");
  const auto print = [&](const Ids& ids, const char* end = "") {
    std::string text;
    for (const int64_t id : ids) text += spell(id);
    progress.hide();
    if (prints) pirogue::tools::print_output(text + end);
  };
  if (tokens == 0) return print(prompt, "\n");

  auto start = std::chrono::steady_clock::now();
  progress.show("building the model");
  Decoder decoder = make_decoder();
  progress.show("compiling for the prompt, and packing the weights");
  decoder.prepare(std::ssize(prompt));
  progress.show("compiling for the next token");
  decoder.prepare(1);
  const double set_up = seconds_since(start);

  print(prompt);
  start = std::chrono::steady_clock::now();
  int64_t made = 0;
  for (Ids unread = prompt; made < tokens; ++made) {
    unread = {likeliest(decoder.append(unread))};
    if (std::ranges::count(end_tokens, unread[0]) > 0) break;
    print(unread);
  }
  print({}, "\n");
  if (!prints) return;
  std::cerr << std::fixed << std::setprecision(2) << made << " tokens in " << seconds_since(start) << " s on "
            << mesh << ", after " << set_up << " s to load the weights and compile "
            << decoder.plans_compiled()
            << (decoder.plans_compiled() == 1 ? " executable\n" : " executables\n");
}

}  // namespace examples
