#include "examples/common/generation.h"

#include <algorithm>
#include <chrono>
#include <iomanip>
#include <iostream>
#include <utility>

#include "tools/tool.h"

namespace examples {
namespace {

using pirogue::Error;

int64_t longest_of(const std::vector<Ids>& texts) {
  return std::ssize(*std::ranges::max_element(texts, {}, &Ids::size));
}

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

int64_t Generation::length_within(int64_t longest_text) const {
  if (longest_of(prompts) + tokens <= longest_text) return longest_of(prompts) + tokens;
  throw Error(Error::Kind::BadInput, "the prompt's " + std::to_string(longest_of(prompts)) + " tokens and " +
                                         std::to_string(tokens) + " more are too many: the model takes " +
                                         std::to_string(longest_text));
}

void Generation::run(const std::function<Decoder()>& make_decoder, const std::string& mesh,
                     pirogue::tools::Progress& progress) const {
  if (std::ranges::any_of(prompts, &Ids::empty)) throw Error(Error::Kind::BadInput, "the prompt is empty");
  const auto print = [&](const Ids& ids, const char* end = "") {
    std::string text;
    for (const int64_t id : ids) text += spell(id);
    progress.hide();
    if (prints) pirogue::tools::print_output(text + end);
  };
  for (const Ids& prompt : tokens == 0 ? prompts : std::vector<Ids>{}) print(prompt, "\n");
  if (tokens == 0) return;

  auto start = std::chrono::steady_clock::now();
  progress.show("building the model");
  Decoder decoder = make_decoder();
  progress.show("compiling for the prompt, and packing the weights");
  decoder.prepare(longest_of(prompts));
  progress.show("compiling for the next token");
  decoder.prepare(1);
  const double set_up = seconds_since(start);

  std::vector<Ids> unread = prompts, unprinted = prompts;
  std::vector<bool> has_ended(prompts.size());
  start = std::chrono::steady_clock::now();
  int64_t made = 0;
  for (int64_t step = 0; step < tokens && std::ranges::count(has_ended, false) > 0; ++step) {
    if (prompts.size() == 1) print(std::exchange(unprinted[0], {}));
    const Ids next = decoder.next_after(unread);
    for (size_t text = 0; text < prompts.size(); ++text) {
      unread[text] = {next[text]};
      has_ended[text] = has_ended[text] || std::ranges::count(end_tokens, next[text]) > 0;
      if (!has_ended[text]) unprinted[text].push_back(next[text]);
      made += has_ended[text] ? 0 : 1;
    }
  }
  for (const Ids& rest : unprinted) print(rest, "\n");
  if (!prints) return;
  std::cerr << std::fixed << std::setprecision(2) << made << " tokens in " << seconds_since(start) << " s on "
            << mesh << ", after " << set_up << " s to load the weights and compile "
            << decoder.plans_compiled()
            << (decoder.plans_compiled() == 1 ? " executable\n" : " executables\n");
}

}  // namespace examples
