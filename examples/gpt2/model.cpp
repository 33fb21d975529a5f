#include "examples/gpt2/model.h"

#include "examples/common/checkpoint.h"
#include "examples/common/fine_tuning.h"

namespace gpt2 {
namespace {

using namespace pirogue;

class Network {
 public:
  // With a `capacity`, the network takes one text in pieces and keeps a cache of that many tokens.
  Network(const Checkpoint& checkpoint, const Mesh& mesh, int64_t capacity = 0, bool with_loss = false)
      : checkpoint_(checkpoint),
        b_(mesh.axes().empty() ? Builder() : Builder(mesh)),
        capacity_(capacity),
        has_tp_(mesh.find_axis("tp") >= 0) {
    check_mesh(mesh);
    const Expr ids = b_.input("ids", DType::I64, {capacity > 0 ? 1 : kDynamic, kDynamic});
    if (mesh.find_axis("dp") >= 0) ids.shard("[dp, _]");
    if (capacity > 0) position_ = b_.input("position", DType::I64, {});

    b_.set_scope("embed");
    const examples::VocabularyNames names = examples::vocabulary_names(
        checkpoint.weights, {"wte.weight", "lm_head.weight"}, checkpoint.tied_head);
    const Expr vocabulary = on_tp(weight(names.embedding), "[tp, _]");
    Expr x = embedding(ids, vocabulary) + embedding(positions_of(ids), weight("wpe.weight"));
    for (int64_t layer = 0; layer < checkpoint.layers; ++layer) {
      const std::string name = "h." + std::to_string(layer);
      b_.set_scope(name);
      x = x + self_attention(norm(x, name + ".ln_1"), name + ".attn");
      x = x + mlp(norm(x, name + ".ln_2"), name + ".mlp");
    }

    b_.set_scope("head");
    if (capacity > 0) x = select(x, 1, -1);  // only the last token's logits are wanted
    const Expr head = names.head == names.embedding ? vocabulary : on_tp(weight(names.head), "[tp, _]");
    const Expr logits = matmul(norm(x, "ln_f"), head, false, true).named("logits");
    with_loss ? examples::add_loss(b_, logits) : b_.output("logits", logits);
  }

  Program program() const { return b_.build(); }

 private:
  Expr weight(const std::string& name) {
    const auto found = checkpoint_.weights.find(name);
    if (found == checkpoint_.weights.end()) {
      throw Error(Error::Kind::BadInput, "it has no tensor '" + name + "'", "model.safetensors");
    }
    const Expr stored = b_.parameter(name, found->second);
    return stored.dtype() == DType::F32 ? stored : cast(stored, DType::F32);
  }

  Expr on_tp(const Expr& value, std::string_view dims) const { return has_tp_ ? value.shard(dims) : value; }

  Expr positions_of(const Expr& ids) {
    const Expr count = select(b_.op("shape64", {ids}), 0, 1);
    const Expr offsets = b_.op("arange", {}, {{"end", count}});
    return capacity_ > 0 ? offsets + position_ : offsets;
  }

  Expr norm(const Expr& x, const std::string& name) {
    const Expr scale = weight(name + ".weight");
    return layer_norm(x, scale, weight(name + ".bias"), checkpoint_.epsilon);
  }

  // Writes the new tokens' keys or values after the earlier ones, and returns them all.
  Expr cached(const Expr& recent, const std::string& name) {
    const Shape shape = recent.shape();
    const Expr cache = b_.state(name, DType::F32, {1, capacity_, shape[2], shape[3]});
    const Expr updated = write_slice(cache, recent, position_, 1);
    b_.set_state(name, updated);
    return updated;
  }

  // The file fuses q, k and v in one matrix. A rank holds one box of a tensor, so the heads are made a dim.
  // Ops on weights run once, at load.
  Expr self_attention(const Expr& x, const std::string& name) {
    const int64_t width = x.shape()[2];
    const int64_t heads = checkpoint_.heads;
    const Expr fused =
        on_tp(reshape(weight(name + ".c_attn.weight"), {width, 3, heads, -1}), "[_, _, tp, _]");
    const Expr biases = on_tp(reshape(weight(name + ".c_attn.bias"), {3, heads, -1}), "[_, tp, _]");
    const auto project = [&](int64_t which) {
      const Expr bias = select(biases, 0, which);
      return einsum("bte,ehd->bthd", {x, select(fused, 1, which)}) + bias;
    };
    const Expr q = project(0);
    const Expr k = capacity_ > 0 ? cached(project(1), name + ".keys") : project(1);
    const Expr v = capacity_ > 0 ? cached(project(2), name + ".values") : project(2);
    const Expr merge = on_tp(reshape(weight(name + ".c_proj.weight"), {heads, -1, width}), "[tp, _, _]");
    const Expr bias = weight(name + ".c_proj.bias");
    return einsum("bthd,hde->bte", {attention(q, k, v, true, position_), merge}) + bias;
  }

  Expr mlp(const Expr& x, const std::string& name) {
    const Expr up = on_tp(weight(name + ".c_fc.weight"), "[_, tp]");
    const Expr up_bias = on_tp(weight(name + ".c_fc.bias"), "[tp]");
    const Expr down = on_tp(weight(name + ".c_proj.weight"), "[tp, _]");
    const Expr down_bias = weight(name + ".c_proj.bias");
    return matmul(gelu(matmul(x, up) + up_bias, true), down) + down_bias;
  }

  const Checkpoint& checkpoint_;
  Builder b_;
  int64_t capacity_;
  bool has_tp_;
  Expr position_;  // how many tokens the cache holds
};

}  // namespace

void check_mesh(const Mesh& mesh) {
  for (const Mesh::Axis& axis : mesh.axes()) {
    if (axis.name == "dp" || axis.name == "tp") continue;
    throw Error(
        Error::Kind::BadInput,
        "the mesh's axes must be tp, for the weights, or dp, for the batch; '" + axis.name + "' is neither");
  }
}

Program forward_program(const Checkpoint& checkpoint, const Mesh& mesh) {
  return Network(checkpoint, mesh).program();
}

Program loss_program(const Checkpoint& checkpoint, const Mesh& mesh) {
  return Network(checkpoint, mesh, 0, true).program();
}

Program decoding_program(const Checkpoint& checkpoint, const Mesh& mesh, int64_t capacity) {
  return Network(checkpoint, mesh, capacity).program();
}

Decoder::Decoder(const Checkpoint& checkpoint, const Mesh& mesh, int64_t capacity, CompileOptions options,
                 const std::optional<Job>& job)
    : examples::Decoder(decoding_program(checkpoint, mesh, capacity), options, job) {}

}  // namespace gpt2
