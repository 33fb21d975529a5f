#pragma once

#include "examples/gpt2/model.h"
#include "ir/host_tensor.h"
#include "ir/support/error.h"

namespace pirogue::bench {

// GPT-2 small. Its weights have no values, and take no memory unless they are touched.
inline gpt2::Checkpoint small_gpt2() {
  constexpr int64_t kWidth = 768;
  gpt2::Checkpoint checkpoint{.layers = 12, .heads = 12, .longest_text = 1024};
  const auto add = [&](const std::string& name, const Shape& shape) {
    checkpoint.weights[name + ".weight"] = uninitialized_tensor(DType::F32, shape);
    checkpoint.weights[name + ".bias"] = uninitialized_tensor(DType::F32, {shape.back()});
  };
  add("wte", {50257, kWidth});
  add("wpe", {checkpoint.longest_text, kWidth});
  add("ln_f", {kWidth});
  for (int64_t layer = 0; layer < checkpoint.layers; ++layer) {
    const std::string name = fmt::format("h.{}.", layer);
    add(name + "ln_1", {kWidth});
    add(name + "attn.c_attn", {kWidth, 3 * kWidth});
    add(name + "attn.c_proj", {kWidth, kWidth});
    add(name + "ln_2", {kWidth});
    add(name + "mlp.c_fc", {kWidth, 4 * kWidth});
    add(name + "mlp.c_proj", {4 * kWidth, kWidth});
  }
  return checkpoint;
}

}  // namespace pirogue::bench
