#pragma once

#include <cmath>

#include "examples/llama/model.h"
#include "frontend/data/random.h"

namespace pirogue::testing {

// A decoding Llama on random weights, wide enough for its products to be joined.
inline Program toy_llama(int64_t layers, DType dtype, int64_t texts = 1, const std::string& mesh = "") {
  llama::Config config{.vocabulary = 50,
                       .width = 64,
                       .mlp_width = 96,
                       .layers = layers,
                       .heads = 8,
                       .key_heads = 4,
                       .head_size = 16,
                       .longest_text = 12,
                       .epsilon = 1e-5};
  for (int pair = 0; pair < 8; ++pair) config.frequencies.push_back(std::exp2(static_cast<float>(-pair)));
  Module module =
      llama::build_program(config, nullptr, {dtype, llama::Cache{texts, config.longest_text}}).module();
  fill_random_weights(module);
  Program program(module);
  if (!mesh.empty()) llama::shard_as_usual(program, config, Mesh::parse(mesh));
  return program;
}

}  // namespace pirogue::testing
