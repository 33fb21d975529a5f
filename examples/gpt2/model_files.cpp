#include "examples/gpt2/model_files.h"

#include "examples/common/json_file.h"

namespace gpt2 {
namespace {

using examples::read_json;
using examples::refuse;
using nlohmann::json;

Checkpoint read_config(const std::string& path) {
  return read_json(path, [&](const json& config) {
    // The settings that would make it another network than the one that model.cpp builds.
    const json assumed = {{"model_type", "gpt2"},
                          {"activation_function", "gelu_new"},
                          {"scale_attn_weights", true},
                          {"scale_attn_by_inverse_layer_idx", false},
                          {"add_cross_attention", false}};
    examples::require_settings(path, config, assumed);
    Checkpoint checkpoint{config.at("n_layer"), config.at("n_head"), config.at("n_positions"),
                          config.value("layer_norm_epsilon", 1e-5),
                          config.value("tie_word_embeddings", true)};
    if (checkpoint.layers < 1 || checkpoint.heads < 1) refuse(path, "n_layer and n_head must be at least 1");
    return checkpoint;
  });
}

}  // namespace

Checkpoint read_checkpoint(const std::string& folder) {
  constexpr std::string_view kPrefix = "transformer.";  // in a model that was saved with its head
  Checkpoint checkpoint = read_config(folder + "/config.json");
  for (const auto& [name, tensor] : pirogue::map_safetensors(folder + "/model.safetensors")) {
    checkpoint.weights.emplace(name.substr(name.starts_with(kPrefix) ? kPrefix.size() : 0), tensor);
  }
  return checkpoint;
}

}  // namespace gpt2
