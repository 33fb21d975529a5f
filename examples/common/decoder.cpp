#include "examples/common/decoder.h"

#include <algorithm>

namespace examples {

using namespace pirogue;

Decoder::Decoder(const Program& program, CompileOptions options, const std::optional<Job>& job)
    : model_(job ? job->compile(program, options) : Model(program, options)),
      session_(model_),
      gives_tokens_(std::ranges::count(program.input_names(), "last") > 0),
      lengths_(gives_tokens_ ? program.input_shape("last")[0] : 1) {}

// A shorter text is padded. What that leaves in the cache is written over before any token attends to it.
Inputs Decoder::inputs_for(const std::vector<Ids>& texts) const {
  const int64_t count = std::ssize(texts),
                longest = std::ssize(*std::ranges::max_element(texts, {}, &Ids::size));
  Ids ids(count * longest), last;
  for (const Ids& text : texts) {
    std::ranges::copy(text, ids.begin() + std::ssize(last) * longest);
    last.push_back(std::ssize(text) - 1);
  }
  Inputs inputs = {{"ids", Tensor::of({count, longest}, ids)},
                   {"position", Tensor::of(gives_tokens_ ? Shape{count} : Shape{}, lengths_)}};
  if (gives_tokens_) inputs["last"] = Tensor::of({count}, last);
  return inputs;
}

void Decoder::prepare(int64_t count) { session_.prepare(inputs_for({lengths_.size(), Ids(count)})); }

Tensor Decoder::run(const std::vector<Ids>& texts) {
  Tensor result = session_.run(inputs_for(texts))[0];
  for (size_t text = 0; text < texts.size(); ++text) lengths_[text] += std::ssize(texts[text]);
  return result;
}

Tensor Decoder::append(const Ids& ids) { return run({ids}); }

Ids Decoder::next_after(const std::vector<Ids>& texts) {
  const Tensor result = run(texts);
  if (gives_tokens_) return {result.values<int64_t>().begin(), result.values<int64_t>().end()};
  const std::span<const float> logits = result.values<float>();
  return {std::ranges::max_element(logits) - logits.begin()};
}

}  // namespace examples
