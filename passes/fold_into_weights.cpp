// A model may keep its attention heads inside one dim of a weight, and reshape the activations beside the
// matmul. Where an annotation on that dim cannot pass through the reshape, this reshapes the weight instead,
// at load, contracts it with einsum, and splits it on its heads.

#include "ir/emitter.h"
#include "passes/pass.h"

namespace pirogue {
namespace {

constexpr std::string_view kOuterLetters = "abcdefghijkl";
constexpr std::string_view kHeadLetters = "mnopqrstuvwx";

// Which of the dims that a weight's dim is divided into counts the heads. A leading 2 or 3 before at least
// two more picks among query, key and value.
size_t heads_among(const Shape& parts) { return parts.size() >= 3 && parts[0] <= 3 ? 1 : 0; }

class WeightFolder {
 public:
  explicit WeightFolder(Module& module) : module_(module), uses_(count_uses(module)) {}

  std::optional<Values> rewrite(const Op& op, Emitter& emitter) {
    std::optional<Values> folded;
    if (op.name == "reshape") folded = fold_after_matmul(op, emitter);
    if (op.name == "matmul") folded = fold_before_matmul(op, emitter);
    const bool may_match = op.def->has(kView) || op.def->fuses_as != FusesAs::Nothing ||
                           op.is(OpKind::Parameter) || op.def->has(kStandsForWeight) || op.name == "cast";
    if (!folded && may_match && op.attr_operands.empty() && module_.type(op.results[0]).is_static())
      seen_[op.results[0]] = op;
    return folded;
  }

 private:
  // The op that gives `value`, if nothing else reads the value.
  const Op* producer(ValueId value) const {
    const auto found = seen_.find(value);
    return found != seen_.end() && uses_[value] == 1 ? &found->second : nullptr;
  }

  bool is_own_parameter(ValueId value) const {
    const Op* op = producer(value);
    if (op != nullptr && op->name == "cast") op = producer(op->operands[0]);
    return op != nullptr && (op->is(OpKind::Parameter) || op->def->has(kStandsForWeight));
  }

  // The same if it is called `name`, and no annotation needs the value.
  const Op* producer(ValueId value, std::string_view name) const {
    const Op* op = producer(value);
    return op != nullptr && op->name == name && !module_.value(value).sharding ? op : nullptr;
  }

  bool is_plain_product(const Op& matmul) const {
    return !matmul.attrs.flag("transpose_x") && !matmul.attrs.flag("transpose_y") &&
           module_.type(matmul.operands[0]).is_static() && is_own_parameter(matmul.operands[1]) &&
           module_.type(matmul.operands[1]).rank() == 2;
  }

  // The dims that stand in `divided` for the last dim of `merged`, if there are several and that is all.
  static std::optional<Shape> parts_of_last_dim(const Shape& merged, const Shape& divided) {
    if (merged.empty() || divided.size() <= merged.size() || divided.size() + 1 >= kMaxRank ||
        !is_static(divided) || element_count(divided) == 0 ||
        !std::equal(merged.begin(), merged.end() - 1, divided.begin())) {
      return std::nullopt;
    }
    return Shape(divided.begin() + static_cast<int64_t>(merged.size()) - 1, divided.end());
  }

  // Whether `value` is annotated on `dim` with a split that does not fall on whole heads.
  bool cuts_across_heads(ValueId value, size_t dim, const Shape& parts) const {
    const std::optional<Sharding>& sharding = module_.value(value).sharding;
    if (!sharding) return false;
    const int shards = shard_count(*sharding->mesh, sharding->dims[dim]);
    return shards > 1 && (heads_among(parts) > 0 || parts[0] % shards != 0);
  }

  // The parameter with `dim` divided into `parts`. Its name and its annotation move to the result.
  ValueId divide(ValueId parameter, size_t dim, const Shape& parts, Emitter& emitter) {
    const auto at = static_cast<int64_t>(dim);
    Shape shape = module_.type(parameter).shape;
    shape.insert(shape.erase(shape.begin() + at), parts.begin(), parts.end());
    const ValueId divided = emitter.emit("reshape", {parameter}, {{"shape", shape}});
    module_.inherit(divided, parameter);
    module_.value(parameter).sharding.reset();
    if (std::optional<Sharding>& sharding = module_.value(divided).sharding) {
      std::vector<Axes> dims(parts.size());
      dims[heads_among(parts)] = sharding->dims[dim];
      sharding->dims.insert(sharding->dims.erase(sharding->dims.begin() + at), dims.begin(), dims.end());
    }
    return divided;
  }

  // reshape(matmul(x, w) + bias), as makes queries, keys and values.
  std::optional<Values> fold_after_matmul(const Op& reshape, Emitter& emitter) {
    const Op* add = producer(reshape.operands[0], "add");
    const Op* matmul = producer(add != nullptr ? add->operands[0] : reshape.operands[0], "matmul");
    if (matmul == nullptr || !is_plain_product(*matmul)) return std::nullopt;
    const Shape& product = module_.type(matmul->results[0]).shape;
    const std::optional<Shape> parts = parts_of_last_dim(product, module_.type(reshape.results[0]).shape);
    if (!parts) return std::nullopt;
    if (add != nullptr && (!is_own_parameter(add->operands[1]) ||
                           module_.type(add->operands[1]).shape != Shape{product.back()})) {
      return std::nullopt;
    }
    const ValueId weight = matmul->operands[1];
    const bool heads_annotated =
        cuts_across_heads(reshape.results[0], product.size() - 1 + heads_among(*parts), *parts);
    if (!cuts_across_heads(weight, 1, *parts) && !(heads_annotated && !module_.value(weight).sharding))
      return std::nullopt;

    const std::string equation = fmt::format("{0}y,y{1}->{0}{1}", kOuterLetters.substr(0, product.size() - 1),
                                             kHeadLetters.substr(0, parts->size()));
    const ValueId heads = emitter.emit("einsum", {matmul->operands[0], divide(weight, 1, *parts, emitter)},
                                       {{"equation", equation}});
    if (add == nullptr) return Values{heads};
    return Values{emitter.emit("add", {heads, divide(add->operands[1], 0, *parts, emitter)})};
  }

  // matmul(reshape(heads), w), as projects the result of attention.
  std::optional<Values> fold_before_matmul(const Op& matmul, Emitter& emitter) {
    const Op* reshape = producer(matmul.operands[0], "reshape");
    if (reshape == nullptr || !is_plain_product(matmul)) return std::nullopt;
    const Shape& merged = module_.type(matmul.operands[0]).shape;
    const std::optional<Shape> parts = parts_of_last_dim(merged, module_.type(reshape->operands[0]).shape);
    if (!parts || !cuts_across_heads(matmul.operands[1], 0, *parts)) return std::nullopt;
    const std::string equation = fmt::format("{0}{1},{1}y->{0}y", kOuterLetters.substr(0, merged.size() - 1),
                                             kHeadLetters.substr(0, parts->size()));
    return Values{emitter.emit("einsum",
                               {reshape->operands[0], divide(matmul.operands[1], 0, *parts, emitter)},
                               {{"equation", equation}})};
  }

  Module& module_;
  std::vector<int> uses_;
  std::unordered_map<ValueId, Op> seen_;  // by result
};

}  // namespace

void fold_into_weights(Module& module, const PassContext& /*context*/) {
  if (module.rank_count() == 1) return;
  WeightFolder folder(module);
  rewrite_ops(module, [&](Op& op, Emitter& emitter) { return folder.rewrite(op, emitter); });
  remove_dead_ops(module);
}

}  // namespace pirogue
