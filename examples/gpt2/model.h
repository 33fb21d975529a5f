#pragma once

// GPT-2 as a Pirogue program. The mesh may have an axis `tp`, which splits attention by heads, the MLP by its
// hidden dim and the embedding by vocabulary, and an axis `dp`, which splits the batch. With no axes, the
// program has no mesh.

#include <map>
#include <string>

#include "examples/common/decoder.h"
#include "pirogue/pirogue.h"

namespace gpt2 {

using examples::Ids;

struct Checkpoint {
  int64_t layers = 0;
  int64_t heads = 0;
  int64_t longest_text = 0;  // in tokens
  double epsilon = 1e-5;
  bool tied_head = true;  // the embedding also gives the logits, unless the weights have a head of their own
  std::map<std::string, pirogue::Tensor> weights;  // "wte.weight", "h.0.ln_1.bias" and so on
};

// Fails unless the mesh's axes are among `dp` and `tp`.
void check_mesh(const pirogue::Mesh& mesh);

// From `ids` i64[?, ?] to the `logits` of every token.
pirogue::Program forward_program(const Checkpoint& checkpoint, const pirogue::Mesh& mesh);

// From `ids` and `labels` of that shape to the mean `loss`.
pirogue::Program loss_program(const Checkpoint& checkpoint, const pirogue::Mesh& mesh);

// From the next `ids` i64[1, ?] and their `position` to the `logits` of the last, with a cache of `capacity`
// tokens.
pirogue::Program decoding_program(const Checkpoint& checkpoint, const pirogue::Mesh& mesh, int64_t capacity);

// Continues one text. The keys and values of its tokens stay on the ranks, split by heads.
class Decoder : public examples::Decoder {
 public:
  // `capacity` is how many tokens it will be given in all.
  Decoder(const Checkpoint& checkpoint, const pirogue::Mesh& mesh, int64_t capacity,
          pirogue::CompileOptions options = {}, const std::optional<pirogue::Job>& job = {});
};

}  // namespace gpt2
