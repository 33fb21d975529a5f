#pragma once

// A Llama-style decoder as a Pirogue program. The network itself knows nothing of meshes: it is sharded
// afterwards, by the names of its values.

#include <map>
#include <optional>
#include <string>

#include "examples/llama/config.h"
#include "examples/llama/sampling.h"
#include "pirogue/pirogue.h"

namespace llama {

struct Weights {
  std::string path;
  std::map<std::string, pirogue::Tensor> tensors;  // by transformers' names
};

// From the folder's model.safetensors, or the files that its model.safetensors.index.json names.
Weights read_weights(const std::string& folder);

struct Cache {
  int64_t texts = 1;
  int64_t tokens = 0;                   // of each
  std::optional<pirogue::DType> dtype;  // if it is not the one that is computed in
};

struct BuildOptions {
  // What it computes in. The logits are f32 in any case.
  pirogue::DType dtype = pirogue::DType::F32;
  // Without a cache the program goes from `ids` i64[?, ?] to the `logits` of every token. With one it also
  // takes the `position` of the first id, and gives the logits of the last token alone.
  std::optional<Cache> cache;
  // In place of a cache: it also takes `labels` of the ids' shape, and gives their mean `loss`.
  bool with_loss = false;
  // With a cache: each text has its own `position`, and says which of its ids is the `last` that counts. The
  // program then gives the `tokens` that follow, in place of logits.
  std::optional<Sampling> sampling;
};

// With no weights, the parameters have only their shapes, and `options.dtype`. That is enough to plan.
pirogue::Program build_program(const Config& config, const Weights* weights,
                               const BuildOptions& options = {});

// Does what tensor_parallel.plan says. The mesh may lack either of its axes, dp and tp, and has no other.
void shard_as_usual(pirogue::Program& program, const Config& config, const pirogue::Mesh& mesh);

}  // namespace llama
