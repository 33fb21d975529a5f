#include "examples/llama/config.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>

#include "examples/common/json_file.h"

namespace llama {
namespace {

using examples::refuse;
using nlohmann::json;

// Far beyond any model, and low enough that a slip of the keyboard neither overflows nor hangs.
constexpr int64_t kLargestSize = 1 << 28;
constexpr int64_t kMostLayers = 4096;
constexpr int64_t kLargestHead = 1 << 16;

// One object of the file. A setting that is null counts as left out.
struct Settings {
  const std::string& path;
  json values;

  bool has(const char* key) const { return values.contains(key) && !values[key].is_null(); }

  [[noreturn]] void reject(const char* key, const std::string& wanted) const {
    refuse(path, has(key)
                     ? std::string("its ") + key + " is " + values[key].dump() + ", but must be " + wanted
                     : std::string("it has no ") + key);
  }

  int64_t size(const char* key, std::optional<int64_t> fallback = {}, int64_t most = kLargestSize) const {
    if (!has(key) && fallback) return *fallback;
    if (!has(key) || !values[key].is_number_integer() || values[key] < 1 || values[key] > most)
      reject(key, "a whole number from 1 to " + std::to_string(most));
    return values[key];
  }

  double positive(const char* key, std::optional<double> fallback = {}) const {
    if (!has(key) && fallback) return *fallback;
    if (!has(key) || !values[key].is_number() || values[key] <= 0) reject(key, "a number above 0");
    return values[key];
  }

  bool flag(const char* key, bool fallback = false) const {
    if (has(key) && !values[key].is_boolean()) reject(key, "true or false");
    return has(key) ? values[key].get<bool>() : fallback;
  }
};

// Llama 3 slows the pairs that turn few times within the texts that it was first trained on, leaves those
// that turn often, and blends between the two.
double llama3_scale(double frequency, const Settings& rotary) {
  const double few = rotary.positive("low_freq_factor");
  const double many = rotary.positive("high_freq_factor");
  if (many <= few) rotary.reject("high_freq_factor", "above low_freq_factor");
  const double turns =
      rotary.positive("original_max_position_embeddings") * frequency / (2 * std::numbers::pi);
  return std::lerp(1 / rotary.positive("factor"), 1.0, std::clamp((turns - few) / (many - few), 0.0, 1.0));
}

std::vector<float> frequencies_of(const Settings& settings, int64_t head_size, double usual_base) {
  // Older files have rope_scaling, with rope_theta beside it, and the oldest call rope_type just type.
  const char* key = settings.has("rope_scaling") ? "rope_scaling" : "rope_parameters";
  const Settings rotary{settings.path, settings.has(key) ? settings.values[key] : json::object()};
  if (!rotary.values.is_object()) settings.reject(key, "an object");
  examples::require_settings(settings.path, rotary.values, {{"partial_rotary_factor", 1}});
  const char* type_key = rotary.has("rope_type") ? "rope_type" : "type";
  const json type = rotary.has(type_key) ? rotary.values[type_key] : json("default");
  if (type != "default" && type != "linear" && type != "llama3")
    rotary.reject(type_key, R"("default", "linear" or "llama3")");

  const double base = rotary.positive("rope_theta", settings.positive("rope_theta", usual_base));
  std::vector<float> frequencies;
  for (int64_t pair = 0; pair < head_size / 2; ++pair) {
    double frequency = std::pow(base, -2 * static_cast<double>(pair) / static_cast<double>(head_size));
    if (type == "linear") frequency /= rotary.positive("factor");
    if (type == "llama3") frequency *= llama3_scale(frequency, rotary);
    frequencies.push_back(static_cast<float>(frequency));
  }
  return frequencies;
}

Config config_of(const Settings& settings) {
  if (!settings.values.is_object()) refuse(settings.path, "it is not a JSON object");
  const json type = settings.values.value("model_type", json("llama"));
  const bool is_qwen = type == "qwen2" || type == "qwen3", is_ernie = type == "ernie4_5";
  if (type != "llama" && !is_qwen && !is_ernie)
    settings.reject("model_type", R"("llama", "qwen2", "qwen3" or "ernie4_5")");
  examples::require_settings(
      settings.path, settings.values,
      {{"hidden_act", "silu"}, {"partial_rotary_factor", 1}, {"quantization_config", nullptr}});
  examples::require_settings(
      settings.path, settings.values,
      is_qwen ? json{{"use_sliding_window", false}} : json{{"sliding_window", nullptr}});
  Config config{.vocabulary = settings.size("vocab_size"),
                .width = settings.size("hidden_size"),
                .mlp_width = settings.size("intermediate_size"),
                .layers = settings.size("num_hidden_layers", {}, kMostLayers),
                .heads = settings.size("num_attention_heads"),
                .longest_text = settings.size("max_position_embeddings", is_ernie  ? 131072
                                                                         : is_qwen ? 32768
                                                                                   : 2048),
                .epsilon = settings.positive("rms_norm_eps", is_ernie ? 1e-5 : 1e-6),
                .tied_head = settings.flag("tie_word_embeddings", is_ernie),
                .norms_heads = type == "qwen3",
                .turns_neighbours = is_ernie};
  config.output_bias = type != "qwen2" && settings.flag(is_ernie ? "use_bias" : "attention_bias");
  config.input_biases = type == "qwen2" || config.output_bias;
  config.mlp_biases = !is_qwen && settings.flag(is_ernie ? "use_bias" : "mlp_bias");
  config.key_heads = settings.size("num_key_value_heads", config.heads);
  if (config.heads % config.key_heads != 0)
    settings.reject("num_key_value_heads", "a divisor of num_attention_heads");
  const bool has_own_head_size = (type == "qwen3" || is_ernie) && !settings.values.contains("head_dim");
  if (!settings.has("head_dim") && !has_own_head_size && config.width % config.heads != 0)
    settings.reject("hidden_size", "a multiple of num_attention_heads, unless head_dim is given");
  config.head_size = settings.size("head_dim", has_own_head_size ? 128 : config.width / config.heads);
  if (config.head_size % 2 != 0 || config.head_size > kLargestHead) {
    refuse(settings.path, "its head_dim is " + std::to_string(config.head_size) +
                              ", but must be even and at most " + std::to_string(kLargestHead));
  }
  config.frequencies = frequencies_of(settings, config.head_size, is_ernie ? 500000 : 10000);
  return config;
}

}  // namespace

Config read_config(const std::string& path) {
  return examples::read_json(path, [&](const json& values) { return config_of({path, values}); });
}

}  // namespace llama
