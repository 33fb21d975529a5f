#pragma once

// GPT-2 at a toy size, with generated weights.

#include <random>

#include "examples/gpt2/model.h"

namespace gpt2 {

inline constexpr int64_t kWords = 101;
inline constexpr int64_t kWidth = 48;

inline Checkpoint toy_checkpoint() {
  Checkpoint checkpoint{.layers = 2, .heads = 6, .longest_text = 16};
  std::mt19937 random(1);
  const auto add = [&](const std::string& name, const pirogue::Shape& shape, float centre = 0) {
    pirogue::Tensor tensor(pirogue::DType::F32, shape);
    for (float& value : tensor.values<float>())
      value = centre + std::uniform_real_distribution(-0.3F, 0.3F)(random);
    checkpoint.weights[name] = tensor;
  };
  const auto add_norm = [&](const std::string& name) {
    add(name + ".weight", {kWidth}, 1);
    add(name + ".bias", {kWidth});
  };
  const auto add_linear = [&](const std::string& name, int64_t inputs, int64_t outputs) {
    add(name + ".weight", {inputs, outputs});
    add(name + ".bias", {outputs});
  };
  add("wte.weight", {kWords, kWidth});
  add("wpe.weight", {checkpoint.longest_text, kWidth});
  add_norm("ln_f");
  for (const std::string layer : {"h.0", "h.1"}) {
    add_norm(layer + ".ln_1");
    add_norm(layer + ".ln_2");
    add_linear(layer + ".attn.c_attn", kWidth, 3 * kWidth);
    add_linear(layer + ".attn.c_proj", kWidth, kWidth);
    add_linear(layer + ".mlp.c_fc", kWidth, 4 * kWidth);
    add_linear(layer + ".mlp.c_proj", 4 * kWidth, kWidth);
  }
  return checkpoint;
}

}  // namespace gpt2
