#include "examples/llama/model.h"

#include <filesystem>

#include "examples/common/checkpoint.h"
#include "examples/common/fine_tuning.h"

namespace llama {
namespace {

using namespace pirogue;

std::string shape_text(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

class Network {
 public:
  Network(const Config& config, const Weights* weights, const BuildOptions& options)
      : config_(config), weights_(weights), dtype_(options.dtype), cache_(options.cache) {
    const Expr ids = b_.input("ids", DType::I64, {cache_ ? cache_->texts : kDynamic, kDynamic});
    if (cache_)
      position_ = b_.input("position", DType::I64, options.sampling ? Shape{cache_->texts} : Shape{});
    find_angles(ids);

    enter("embed");
    const examples::VocabularyNames names =
        examples::vocabulary_names(weights != nullptr ? weights->tensors : Weights().tensors,
                                   {"model.embed_tokens.weight", "lm_head.weight"}, config.tied_head);
    const Expr table = vocabulary(names.embedding);
    Expr x = called("output", embedding(ids, table));
    for (int64_t index = 0; index < config.layers; ++index) {
      enter("layers." + std::to_string(index));
      const std::string layer = "model." + scope_;
      x = x + self_attention(norm(x, layer + ".input_layernorm"), layer + ".self_attn");
      x = x + mlp(norm(x, layer + ".post_attention_layernorm"), layer + ".mlp");
    }

    enter("head");
    if (cache_) x = options.sampling ? last_tokens(x) : select(x, 1, -1);

    const Expr head = names.head == names.embedding ? table : vocabulary(names.head);
    const Expr logits = as(DType::F32, matmul(norm(x, "model.norm"), head, false, true)).named("logits");
    if (options.sampling) b_.output("tokens", sample(b_, logits, *options.sampling));
    if (options.sampling) return;
    options.with_loss ? examples::add_loss(b_, logits) : b_.output("logits", logits);
  }

  Program program() const { return b_.build(); }

 private:
  void enter(const std::string& scope) { b_.set_scope(scope_ = scope); }
  Expr called(const std::string& name, const Expr& value) const { return value.named(scope_ + "." + name); }
  static Expr as(DType dtype, const Expr& value) {
    return value.dtype() == dtype ? value : cast(value, dtype);
  }

  Expr last_tokens(const Expr& x) {
    const Expr last = reshape(b_.input("last", DType::I64, {cache_->texts}), {-1, 1, 1});
    const Expr places = b_.op("expand", {last}, {{"shape", Shape{cache_->texts, 1, config_.width}}});
    return reshape(b_.op("take_along_axis", {x, places}, {{"axis", 1}}), {cache_->texts, config_.width});
  }

  // A weight as the file has it. A product reads it so, however it is cast and reshaped, each rank its own
  // part.
  Expr stored(const std::string& name, const Shape& shape) {
    if (weights_ == nullptr) return b_.parameter(name, dtype_, shape);
    const auto found = weights_->tensors.find(name);
    if (found == weights_->tensors.end())
      throw Error(Error::Kind::BadInput, "it has no tensor '" + name + "'", weights_->path);
    const DType dtype = found->second.dtype();
    if (dtype != DType::BF16 && dtype != DType::F16 && dtype != DType::F32 && dtype != DType::F64)
      throw Error(Error::Kind::BadInput, "the tensor '" + name + "' does not hold floats", weights_->path);
    if (found->second.shape() != shape) {
      throw Error(Error::Kind::BadInput,
                  "the tensor '" + name + "' is " + shape_text(found->second.shape()) +
                      ", but config.json makes it " + shape_text(shape),
                  weights_->path);
    }
    return b_.parameter(name, found->second);
  }

  Expr weight(const std::string& name, const Shape& shape) { return as(dtype_, stored(name, shape)); }

  // The embedding and the head end in one name, so that one plan serves models that tie them and others.
  Expr vocabulary(const std::string& name) {
    return as(dtype_, called("vocabulary", stored(name, {config_.vocabulary, config_.width})));
  }

  // A rank holds one box of a tensor, so the heads are made a dim: then no split can cut through a head.
  Expr by_head(const std::string& name, const Expr& matrix, const Dims& divided) const {
    return as(dtype_, reshape(matrix, divided).named(name + ".by_head"));
  }

  Expr norm(const Expr& x, const std::string& name) {
    return b_.op("rms_norm", {x, weight(name + ".weight", {x.shape().back()})},
                 {{"epsilon", config_.epsilon}});
  }

  Expr biased(const Expr& x, bool has_bias, const std::string& name) {
    return has_bias ? x + weight(name + ".bias", {x.shape().back()}) : x;
  }

  // To [texts, tokens, heads, size]. The order of a head's elements does not matter to attention, so with
  // `to_halves` the neighbours that the model turns together are parted, in the weights.
  Expr projected(const Expr& x, const std::string& name, int64_t heads, bool to_halves) {
    const int64_t size = config_.head_size, width = config_.width;
    const auto in_order = [&](const Expr& rows) {
      return to_halves ? transpose(reshape(rows, {heads, size / 2, 2, -1}), {0, 2, 1, 3}) : rows;
    };
    const Expr product = einsum(
        "bte,hde->bthd",
        {x, by_head(name, in_order(stored(name + ".weight", {heads * size, width})), {heads, size, width})});
    return config_.input_biases
               ? product + reshape(in_order(weight(name + ".bias", {heads * size})), {heads, size})
               : product;
  }

  // Element i of a head pairs with element i + head_size / 2. The first of each pair gets the negated angle,
  // which leaves its cosine and gives its sine the sign that `rotated` needs.
  void find_angles(const Expr& ids) {
    enter("rotary");
    std::vector<float> steps;
    for (const float sign : {-1.0F, 1.0F}) {
      for (const float frequency : config_.frequencies) steps.push_back(sign * frequency);
    }
    const Expr offsets = b_.op("arange", {}, {{"end", select(b_.op("shape64", {ids}), 0, 1)}});
    Expr places = reshape(offsets, {-1, 1, 1});
    if (cache_) places = places + (position_.shape().empty() ? position_ : reshape(position_, {-1, 1, 1, 1}));
    const Expr angles = cast(places, DType::F32) * b_.constant(Tensor::of({config_.head_size}, steps));
    cosines_ = as(dtype_, b_.op("cos", {angles}));
    sines_ = as(dtype_, b_.op("sin", {angles}));
  }

  Expr rotated(const Expr& x) const { return x * cosines_ + roll(x, {config_.head_size / 2}, {3}) * sines_; }

  // The keys or values that the new tokens may attend to: their own, after any in the cache.
  Expr with_earlier(const Expr& recent, const std::string& kind) {
    if (!cache_) return recent;
    const std::string name = scope_ + ".cached_" + kind;
    const Shape shape = {cache_->texts, cache_->tokens, config_.key_heads, config_.head_size};
    const DType kept = cache_->dtype.value_or(dtype_);
    const Expr all = write_slice(b_.state(name, kept, shape), as(kept, recent), position_, 1);
    b_.set_state(name, all);
    return as(dtype_, all);
  }

  Expr self_attention(const Expr& x, const std::string& name) {
    const int64_t width = config_.width;
    const int64_t size = config_.head_size;
    const auto turned = [&](const std::string& which, int64_t heads) {
      const Expr plain = projected(x, name + which + "_proj", heads, config_.turns_neighbours);
      return rotated(config_.norms_heads ? norm(plain, name + which + "_norm") : plain);
    };
    const Expr q = called("queries", turned(".q", config_.heads));
    const Expr k = with_earlier(called("keys", turned(".k", config_.key_heads)), "keys");
    const Expr v =
        with_earlier(called("values", projected(x, name + ".v_proj", config_.key_heads, false)), "values");
    const Expr heads = attention(q, k, v, true, position_);
    const Expr merge =
        by_head(name + ".o_proj", stored(name + ".o_proj.weight", {width, config_.heads * size}),
                {width, config_.heads, size});
    return biased(called("self_attn.output", einsum("bthd,ehd->bte", {heads, merge})), config_.output_bias,
                  name + ".o_proj");
  }

  Expr mlp(const Expr& x, const std::string& name) {
    const auto linear = [&](const Expr& input, const char* which, int64_t outputs) {
      return biased(
          matmul(input, weight(name + which + ".weight", {outputs, input.shape().back()}), false, true),
          config_.mlp_biases, name + which);
    };
    const Expr gate = called("mlp.gate", b_.op("silu", {linear(x, ".gate_proj", config_.mlp_width)}));
    const Expr up = called("mlp.up", linear(x, ".up_proj", config_.mlp_width));
    return called("mlp.output", linear(gate * up, ".down_proj", config_.width));
  }

  const Config& config_;
  const Weights* weights_;
  DType dtype_;
  std::optional<Cache> cache_;
  Builder b_;
  std::string scope_;
  Expr position_;  // how many tokens the cache holds
  Expr cosines_;   // these two end in [tokens, 1, head_size]
  Expr sines_;
};

}  // namespace

Weights read_weights(const std::string& folder) {
  const std::string whole = folder + "/model.safetensors";
  const std::string index = whole + ".index.json";
  const std::string& path = !std::filesystem::exists(whole) && std::filesystem::exists(index) ? index : whole;
  return {path, map_safetensors(path)};
}

Program build_program(const Config& config, const Weights* weights, const BuildOptions& options) {
  return Network(config, weights, options).program();
}

void shard_as_usual(Program& program, const Config& config, const Mesh& mesh) {
  for (const Mesh::Axis& axis : mesh.axes()) {
    if (axis.name == "dp" || axis.name == "tp") continue;
    throw Error(Error::Kind::BadInput,
                "the mesh has an axis '" + axis.name +
                    "', but only tp, for the weights, and dp, for the batch, are used");
  }
  const std::string batch = mesh.find_axis("dp") >= 0 ? "dp" : "_";
  program.shard("ids", mesh, "[" + batch + ", _]");
  program.shard("*.output", mesh, "[" + batch + ", _, _]");
  const int tp = mesh.find_axis("tp");
  if (tp < 0) return;
  program.shard("*.vocabulary", mesh, "[tp, _]");
  program.shard("*.[qkv]_proj.by_head", mesh, "[tp, _, _]");
  program.shard("*.o_proj.by_head", mesh, "[_, tp, _]");
  program.shard("*.gate_proj.weight", mesh, "[tp, _]");
  program.shard("*.up_proj.weight", mesh, "[tp, _]");
  program.shard("*.down_proj.weight", mesh, "[_, tp]");
  // Attention cannot share out groups of heads unevenly. Were the keys split so, it would gather the whole
  // cache for each token.
  if (config.heads > config.key_heads && config.key_heads % mesh.axes()[tp].size != 0)
    program.shard("*.[kv]_proj.by_head", mesh, "[_, _, _]");
}

}  // namespace llama
