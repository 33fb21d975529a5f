#include "examples/common/fine_tuning.h"

#include <fmt/format.h>

#include <chrono>

#include "frontend/files/mapped_file.h"
#include "ir/text/encoding.h"
#include "tools/tool.h"

namespace examples {

using namespace pirogue;

void add_loss(Builder& builder, const Expr& logits) {
  const Expr labels = builder.input("labels", DType::I64, {kDynamic, kDynamic});
  builder.output("loss", mean(cross_entropy(logits, labels)).named("loss"));
}

void FineTuning::run(const Program& program, const Tokenizer& tokenizer, const Ranks& ranks,
                     std::map<std::string, Tensor>& weights) const {
  const Ids text = tokenizer.encode(as_utf8(MappedFile(text_file).bytes()));
  if (text.size() < 2) throw Error(Error::Kind::BadInput, "it has too little text to train on", text_file);
  const Program step = minimize(program, "loss", {.optimizer = Optimizer::parse(optimizer)});
  Session session(ranks.job ? ranks.job->compile(step, ranks.options) : Model(step, ranks.options));

  const Shape shape = {batch, std::min<int64_t>(window, std::ssize(text) - 1)};
  size_t at = 0;
  for (int done = 0; done < steps; ++done) {
    Ids ids, labels;
    for (; std::ssize(ids) < shape[0] * shape[1]; at = (at + 1) % (text.size() - 1)) {
      ids.push_back(text[at]);
      labels.push_back(text[at + 1]);
    }
    const auto start = std::chrono::steady_clock::now();
    const Tensor loss =
        session.run({{"ids", Tensor::of(shape, ids)}, {"labels", Tensor::of(shape, labels)}})[0];
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    if (ranks.has_first())
      tools::print_remark(fmt::format("step {}: loss {:.4f}, {:.0f} tokens/s\n", done + 1,
                                      loss.values<float>()[0],
                                      static_cast<double>(ids.size()) / taken.count()));
  }
  for (const std::string& name : session.state_names()) {
    if (weights.contains(name)) weights[name] = session.state(name);
  }
}

}  // namespace examples
