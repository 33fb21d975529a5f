// GPT-2 and Llama on generated weights: a prompt, one more token after it, and a training step.

#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "bench/gpu/measures.h"
#include "examples/gpt2/model.h"
#include "examples/llama/model.h"

namespace pirogue::bench {
namespace {

using Weights = std::map<std::string, Tensor>;

void add_weight(Weights& weights, const std::string& name, const Shape& shape, DType dtype) {
  const bool is_scale = shape.size() == 1 && name.ends_with(".weight");
  weights.emplace(name, uniform(weights.size(), shape, is_scale ? 1 : 0, 1.0F / 32, dtype));
}

gpt2::Checkpoint generated_gpt2(bool small) {
  gpt2::Checkpoint checkpoint{.layers = small ? 1 : 12, .heads = small ? 2 : 12, .longest_text = 1024};
  const int64_t width = small ? 16 : 768;
  const auto add_layer = [&](const std::string& name, const Shape& shape) {
    add_weight(checkpoint.weights, name + ".weight", shape, DType::F32);
    add_weight(checkpoint.weights, name + ".bias", {shape.back()}, DType::F32);
  };
  add_weight(checkpoint.weights, "wte.weight", {small ? 211 : 50257, width}, DType::F32);
  add_weight(checkpoint.weights, "wpe.weight", {checkpoint.longest_text, width}, DType::F32);
  for (int64_t layer = 0; layer < checkpoint.layers; ++layer) {
    const std::string name = fmt::format("h.{}.", layer);
    add_layer(name + "ln_1", {width});
    add_layer(name + "attn.c_attn", {width, 3 * width});
    add_layer(name + "attn.c_proj", {width, width});
    add_layer(name + "ln_2", {width});
    add_layer(name + "mlp.c_fc", {width, 4 * width});
    add_layer(name + "mlp.c_proj", {4 * width, width});
  }
  add_layer("ln_f", {width});
  return checkpoint;
}

struct LlamaCase {
  const char* name;
  int64_t prompt;
  llama::Config config;
};

// The sizes of SmolLM2-135M and of Llama 3.2 1B.
std::vector<LlamaCase> llama_cases(bool small) {
  if (small) return {{"Llama tiny", 17, {211, 64, 96, 1, 4, 2, 16}}};
  return {{"Llama 135M", 2048, {49152, 576, 1536, 30, 9, 3, 64}},
          {"Llama 1B", 2048, {128256, 2048, 8192, 16, 32, 8, 64}}};
}

llama::Weights generated_llama(const llama::Config& config) {
  llama::Weights weights;
  const auto add = [&](const std::string& name, const Shape& shape) {
    add_weight(weights.tensors, "model." + name + ".weight", shape, DType::BF16);
  };
  add("embed_tokens", {config.vocabulary, config.width});
  for (int64_t layer = 0; layer < config.layers; ++layer) {
    const std::string name = fmt::format("layers.{}.", layer);
    add(name + "input_layernorm", {config.width});
    add(name + "self_attn.q_proj", {config.heads * config.head_size, config.width});
    add(name + "self_attn.k_proj", {config.key_heads * config.head_size, config.width});
    add(name + "self_attn.v_proj", {config.key_heads * config.head_size, config.width});
    add(name + "self_attn.o_proj", {config.width, config.heads * config.head_size});
    add(name + "post_attention_layernorm", {config.width});
    add(name + "mlp.gate_proj", {config.mlp_width, config.width});
    add(name + "mlp.up_proj", {config.mlp_width, config.width});
    add(name + "mlp.down_proj", {config.width, config.mlp_width});
  }
  add("norm", {config.width});
  return weights;
}

void measure_text(const Bench& bench, const std::string& name, examples::Decoder& decoder, int64_t length) {
  const auto measure = [&](const char* stage, int64_t position, const examples::Ids& ids) {
    bench.measure_model(name + stage, [&] {
      decoder.rewind(position);
      return decoder.append(ids);
    });
  };
  examples::Ids prompt(length);
  std::iota(prompt.begin(), prompt.end(), 0);
  measure(" prompt", 0, prompt);
  measure(" token", length, {length});
}

}  // namespace

void measure_gpt2(const Bench& bench) {
  const gpt2::Checkpoint checkpoint = generated_gpt2(bench.small);
  for (const auto& [name, precision] :
       {std::pair{"GPT-2 f32", Precision::F32}, {"GPT-2 bf16", Precision::BF16}}) {
    gpt2::Decoder decoder(checkpoint, Mesh(), checkpoint.longest_text,
                          {.device = Device::Cuda, .precision = precision});
    measure_text(bench, name, decoder, bench.small ? 8 : 128);
  }
}

void measure_training(const Bench& bench) {
  const gpt2::Checkpoint checkpoint = generated_gpt2(bench.small);
  const Program step = minimize(gpt2::loss_program(checkpoint, Mesh()), "loss",
                                {.optimizer = Optimizer::parse("adamw:lr=1e-4")});
  const Shape shape = bench.small ? Shape{2, 8} : Shape{8, 512};
  const auto tokens = [&](int64_t first) {
    Tensor ids(DType::I64, shape);
    for (int64_t i = 0; i < ids.size(); ++i)
      ids.values<int64_t>()[i] = (first + i) * 7919 % checkpoint.weights.at("wte.weight").shape()[0];
    return ids;
  };
  const Inputs inputs = {{"ids", tokens(0)}, {"labels", tokens(1)}};
  for (const auto& [name, precision] : {std::pair{"GPT-2 f32 step", Precision::F32},
                                        {"GPT-2 tf32 step", Precision::TF32},
                                        {"GPT-2 bf16 step", Precision::BF16}}) {
    Session session(Model(step, {.device = Device::Cuda, .precision = precision}));
    const float first = session.run(inputs)[0].values<float>()[0];
    const Tensor gain = Tensor::of<float>({1}, {first - session.run(inputs)[0].values<float>()[0]});
    bench.measure_model(name, [&] {
      session.run(inputs);
      return gain;
    });
  }
}

void measure_llama(const Bench& bench) {
  for (auto& [name, prompt, config] : llama_cases(bench.small)) {
    config.longest_text = 2 * prompt;
    config.epsilon = 1e-5;
    config.tied_head = true;
    for (int64_t pair = 0; pair < config.head_size / 2; ++pair)
      config.frequencies.push_back(static_cast<float>(std::pow(1e5, -2.0 * pair / config.head_size)));
    const llama::Weights weights = generated_llama(config);
    examples::Decoder decoder(
        llama::build_program(config, &weights, {DType::BF16, llama::Cache{1, config.longest_text}}),
        {.device = Device::Cuda});
    measure_text(bench, fmt::format("{} bf16", name), decoder, prompt);
  }
}

}  // namespace pirogue::bench
