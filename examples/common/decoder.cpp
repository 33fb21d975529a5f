#include "examples/common/decoder.h"

namespace examples {

using namespace pirogue;

Decoder::Decoder(const Program& program, CompileOptions options, const std::optional<Job>& job)
    : model_(job ? job->compile(program, options) : Model(program, options)), session_(model_) {}

Inputs Decoder::inputs_for(const Ids& ids) const {
  return {{"ids", Tensor::of({1, std::ssize(ids)}, ids)}, {"position", Tensor::of<int64_t>({}, {length_})}};
}

void Decoder::prepare(int64_t count) { session_.prepare(inputs_for(Ids(count))); }

Tensor Decoder::append(const Ids& ids) {
  Tensor logits = session_.run(inputs_for(ids))[0];
  length_ += std::ssize(ids);
  return logits;
}

}  // namespace examples
