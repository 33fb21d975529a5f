// Replaces each fusion group with one fused op on packed weights. It writes their scaling and packing as ops,
// which the interpreter runs once, at load.

#include <algorithm>

#include "ir/ops/fused.h"
#include "ir/ops/support.h"
#include "ir/ops/winograd_tiles.h"
#include "passes/fuse/decoder.h"
#include "passes/fuse/fusion_groups.h"
#include "passes/fuse/huge_factors.h"
#include "passes/fuse/join_convolutions.h"
#include "passes/fuse/narrow_matrices.h"
#include "passes/fuse/support.h"
#include "passes/pass.h"

namespace pirogue {
namespace {

using Role = FusionGroup::Role;

// Winograd's method pays when its transforms are shared by enough channels, and its filters, which are
// larger, by enough tiles: by many, if each run transforms them anew. It must also halve the multiplications,
// which tiles that stick out of the image may not. While the sizes are open, it may.
bool winograd_pays(const ConvGeometry& conv, bool has_load_time_weights = true) {
  const int64_t taps = conv.axes[0].kernel;
  if (!fits_winograd(conv) || std::min(conv.input.channels, conv.output.channels) < (taps == 3 ? 16 : 32))
    return false;
  if (conv.output.batch == kDynamic || conv.output.height == kDynamic || conv.output.width == kDynamic)
    return has_load_time_weights;
  const int64_t tiles = conv.output.batch *
                        WinogradTiles{conv.output.height, taps, conv.axes[0].dilation}.count() *
                        WinogradTiles{conv.output.width, taps, conv.axes[1].dilation}.count();
  const int64_t pixels = conv.output.batch * conv.output.height * conv.output.width;
  return tiles >= (has_load_time_weights ? 12 : 128) && pixels * taps * taps >= 2 * 36 * tiles;
}

// Of a convolution that was fused while its sizes were open.
void drop_winograd_unless_it_pays(const Module& module, Op& op) {
  if (op.operands.size() <= kWinogradWeights || op.name != "fused_conv2d") return;
  if (winograd_pays(fused_conv_geometry(signature_of(module, op)))) return;
  op.operands.pop_back();
  while (op.operands.back() == kNoValue) op.operands.pop_back();
}

// Lets the work on 16-bit weights be done in f32, on their values from before any rounding.
class ExactWeights {
 public:
  explicit ExactWeights(const Module& module) : at_load_(find_load_time_values(module)) {
    walk(module.body, [&](const Op& op) {
      if (op.results.size() != 1 || !is_known(op.results[0]) || op.operands.empty()) return;
      const ValueId x = op.operands[0];
      if (op.name == "cast" && module.type(x).dtype == DType::F32 &&
          accumulator_of(module.type(op.results[0]).dtype) == DType::F32)
        unrounded_[op.results[0]] = x;
      if (op.def->has(kView) && unrounded_.contains(x)) unrounded_[op.results[0]] = unrounded_.at(x);
    });
  }

  bool is_known(ValueId value) const { return value < std::ssize(at_load_) && at_load_[value]; }

  ValueId in_f32(Emitter& emitter, ValueId value) const {
    if (!unrounded_.contains(value)) return cast_to(emitter, value, DType::F32);
    return reshape_to(emitter, unrounded_.at(value), emitter.type(value).shape);
  }

 private:
  std::vector<bool> at_load_;
  std::unordered_map<ValueId, ValueId> unrounded_;
};

// x * factor + shift, with a number for each column. Either part may be absent.
class ColumnMap {
 public:
  // With `exact` it is worked out in f32, and otherwise in the product's type.
  ColumnMap(Emitter& emitter, const Type& product, const ExactWeights* exact = nullptr)
      : emitter_(emitter),
        exact_(exact),
        columns_(product.shape.back()),
        dtype_(exact != nullptr ? DType::F32 : product.dtype) {}

  ValueId factor = kNoValue;
  ValueId shift = kNoValue;

  void follow_with(const FusionGroup::Member& member) {
    const Op& op = member.op;
    const FusesAs arithmetic = op.def->fuses_as;
    if (arithmetic == FusesAs::Scale) return follow_with_scale(op.attrs);
    const ValueId given = op.operands[member.other];
    const ValueId term = for_each_column(exact_ != nullptr ? exact_->in_f32(emitter_, given) : given);
    if (arithmetic == FusesAs::Product || member.role == Role::Activation) return multiply(term);
    add(arithmetic == FusesAs::Sum ? term : emitter_.emit("scale", {term}, {{"scale", -1.0}}));
  }

  // Gives it both parts, if it has one.
  void complete() {
    if (factor == kNoValue && shift != kNoValue) factor = filled({columns_}, 1);
    if (factor != kNoValue && shift == kNoValue) shift = filled({columns_}, 0);
  }

 private:
  void follow_with_scale(const Attrs& attrs) {
    const double scale = attrs.number("scale");
    const double bias = attrs.number("bias") * (attrs.flag("bias_after_scale") ? 1 : scale);
    if (scale != 1) multiply(filled({columns_}, scale));
    if (bias != 0) add(filled({columns_}, bias));
  }

  void multiply(ValueId term) {
    factor = factor == kNoValue ? term : emitter_.emit("multiply", {factor, term});
    if (shift != kNoValue) shift = emitter_.emit("multiply", {shift, term});
  }

  void add(ValueId term) { shift = shift == kNoValue ? term : emitter_.emit("add", {shift, term}); }

  ValueId filled(const Shape& shape, double value) {
    return emitter_.emit("full", {}, {{"shape", shape}, {"value", value}, {"dtype", dtype_}});
  }

  // Repeats `term` until it has a number for each column.
  ValueId for_each_column(ValueId term) {
    const int64_t count = emitter_.type(term).size();
    if (count < columns_) {
      term =
          emitter_.emit("multiply", {filled({columns_ / count, 1}, 1), reshape_to(emitter_, term, {count})});
    }
    return reshape_to(emitter_, term, {columns_});
  }

  Emitter& emitter_;
  const ExactWeights* exact_;
  int64_t columns_;
  DType dtype_;
};

class GroupEmitter {
 public:
  GroupEmitter(const FusionGroup& group, const Target& target, const ExactWeights& exact,
               const NarrowMatrices& narrow, Emitter& emitter)
      : group_(group),
        product_(group.members[0].op),
        target_(target),
        exact_(exact),
        narrow_(narrow),
        emitter_(emitter) {}

  ValueId emit() {
    emitter_.set_location(product_.location);
    gather_epilogue();
    ValueId value = product_.def->fuses_as == FusesAs::MatrixProduct ? emit_matmul() : emit_convolution();
    for (const FusionGroup::Member& member : group_.members) {
      if (member.role != Role::Move || member.op.def->has(kView)) continue;
      value = emit_like(emitter_, member.op,
                        {reshape_to(emitter_, value, emitter_.type(member.op.operands[0]).shape)});
    }
    return as_replacement_of(emitter_, value, group_.members.back().op.results[0]);
  }

 private:
  void gather_epilogue() {
    const Shape& shape = emitter_.type(product_.results[0]).shape;
    const DType dtype = emitter_.type(product_.results[0]).dtype;
    const bool folds_at_load =
        std::all_of(group_.members.begin(), group_.members.end(), [&](const FusionGroup::Member& member) {
          return member.role != Role::FoldedIntoWeights || member.op.def->fuses_as == FusesAs::Scale ||
                 exact_.is_known(member.op.operands[member.other]);
        });
    ColumnMap folded(emitter_, emitter_.type(product_.results[0]),
                     folds_at_load && dtype != DType::F32 ? &exact_ : nullptr);
    ColumnMap applied(emitter_, emitter_.type(product_.results[0]));
    FusedActivation activation;
    ValueId residual = kNoValue;
    bool scale_first = false;
    for (const FusionGroup::Member& member : group_.members) {
      if (member.role == Role::FoldedIntoWeights) folded.follow_with(member);
      if (member.role == Role::AppliedToSums) applied.follow_with(member);
      if (member.role == Role::Residual)
        residual = reshape_to(emitter_, member.op.operands[member.other], shape);
      if (member.op.name == "prelu") {
        activation.name = "prelu";
        applied.follow_with(member);
      } else if (member.role == Role::Activation) {
        activation = *as_activation(*member.op.def, member.op.attrs);
        scale_first = applied.factor != kNoValue || applied.shift != kNoValue;
      }
    }
    applied.complete();
    weight_factor_ = folded.factor;
    const ValueId bias = folded.shift == kNoValue ? kNoValue : cast_to(emitter_, folded.shift, dtype);
    operands_ = {product_.operands[0], kNoValue, bias, residual, applied.factor, applied.shift};
    attrs_ = {{"columns", shape.back()},
              {"activation", activation.name},
              {"alpha", activation.alpha},
              {"beta", activation.beta},
              {"scale_first", scale_first}};
  }

  // The product's weights, scaled along the dim that becomes the columns.
  ValueId scaled_weights(int column_dim) {
    const ValueId weights = product_.operands[1];
    if (weight_factor_ == kNoValue) return weights;
    Shape shape(emitter_.type(weights).rank(), 1);
    shape[column_dim] = emitter_.type(weight_factor_).size();
    const ValueId factor = reshape_to(emitter_, cast_to(emitter_, weight_factor_, DType::F32), shape);
    return cast_to(emitter_, emitter_.emit("multiply", {exact_.in_f32(emitter_, weights), factor}),
                   emitter_.type(weights).dtype);
  }

  void pack_weights(ValueId weights, const Shape& matrices, bool transposed, bool pays = true) {
    attrs_.set("panel_width", pays ? target_.panel_width : 0);
    if (!target_.packs_weights() || !pays) {
      attrs_.set("transposed", transposed);
      operands_[kWeights] = reshape_to(emitter_, weights, matrices);
      return;
    }
    operands_[kWeights] = emitter_.emit("pack_matrix", {reshape_to(emitter_, weights, matrices)},
                                        {{"panel_width", target_.panel_width}, {"transposed", transposed}});
  }

  ValueId emit_matmul() {
    const bool transposed = product_.attrs.flag("transpose_y");
    const ValueId factors =
        weight_factor_ == kNoValue ? kNoValue : cast_to(emitter_, weight_factor_, DType::F32);
    if (const std::optional<NarrowMatrices::Packed> packed =
            narrow_.pack(emitter_, product_.operands[1], transposed ? 0 : 1, factors)) {
      operands_[kWeights] = packed->weights;
      for (const auto& [name, value] : packed->attrs) attrs_.set(name, value);
      attrs_.set("transposed", true);
      return emitter_.emit("fused_matmul", operands_, attrs_);
    }
    const ValueId weights = scaled_weights(transposed ? 0 : 1);

    const Shape& shape = emitter_.type(weights).shape;
    if (!target_.packs_weights() && group_.has_load_time_weights && !transposed) {
      // Unpacked weights are read fastest where each column's are together.
      const Shape turned = {1, shape[1], shape[0]};
      pack_weights(permuted(emitter_, weights, {1, 0}), turned, true);
    } else {
      // A packed copy that each run must make pays only if several blocks of rows share it.
      constexpr int64_t kMostRowsUnpacked = 144;
      pack_weights(
          weights, {1, shape[0], shape[1]}, transposed,
          group_.has_load_time_weights || emitter_.type(product_.operands[0]).shape[0] > kMostRowsUnpacked);
    }
    return emitter_.emit("fused_matmul", operands_, attrs_);
  }

  ValueId emit_convolution() {
    const ConvGeometry conv = conv_geometry(signature_of(emitter_.module(), product_));
    const SlidingAxis& down = conv.axes[0];
    const SlidingAxis& across = conv.axes[1];
    attrs_.set("kernel_size", Ints{down.kernel, across.kernel});
    attrs_.set("strides", Ints{down.stride, across.stride});
    attrs_.set("dilations", Ints{down.dilation, across.dilation});
    attrs_.set("paddings", Ints{down.pad_before, down.pad_after, across.pad_before, across.pad_after});
    attrs_.set("groups", conv.groups);
    const ValueId filter = scaled_weights(0);
    if (conv.groups > 1 && conv.groups == conv.input.channels && conv.groups == conv.output.channels) {
      operands_[kWeights] = reshape_to(emitter_, permuted(emitter_, filter, {2, 3, 0, 1}),
                                       {down.kernel, across.kernel, conv.groups});
      return emitter_.emit("fused_depthwise_conv2d", operands_, attrs_);
    }
    const int64_t depth = emitter_.type(filter).size() / conv.output.channels;
    pack_weights(permuted(emitter_, filter, {0, 2, 3, 1}),
                 {conv.groups, conv.output.channels / conv.groups, depth}, true);
    if (target_.has_winograd && winograd_pays(conv, group_.has_load_time_weights)) {
      operands_.push_back(emitter_.emit("pack_winograd", {filter}, {{"panel_width", target_.panel_width}}));
    }
    return emitter_.emit("fused_conv2d", operands_, attrs_);
  }

  const FusionGroup& group_;
  const Op& product_;
  const Target& target_;
  const ExactWeights& exact_;
  const NarrowMatrices& narrow_;
  Emitter& emitter_;
  ValueId weight_factor_ = kNoValue;
  Values operands_;
  Attrs attrs_;
};

}  // namespace

void fuse_layers(Module& module, const PassContext& context) {
  if (!context.target.fuses_layers) return;
  fuse_norms_and_rotations(module);
  if (context.target.fuses_cache_writes) fuse_cache_writes(module);
  if (context.target.reads_narrow_caches) read_narrow_caches(module);
}

void fuse(Module& module, const PassContext& context) {
  const Target& target = context.target;
  if (!target.fuses) return;
  const std::vector<bool> huge = find_huge_factors(module, {FusesAs::Scale, FusesAs::Product}, context.load);
  std::vector<FusionGroup> groups = find_fusion_groups(module, target, context.sizes, huge);
  const ExactWeights exact(module);
  const NarrowMatrices narrow(module, target);

  std::unordered_map<ValueId, std::pair<FusionGroup*, FusionGroup::Member*>> members_by_result;
  for (FusionGroup& group : groups) {
    for (FusionGroup::Member& member : group.members)
      members_by_result[member.op.results[0]] = {&group, &member};
  }
  // The fused op takes the place of the group's last op, where all its operands exist. The others then die.
  rewrite_ops(module, [&](Op& op, Emitter& emitter) -> std::optional<Values> {
    drop_winograd_unless_it_pays(module, op);
    if (std::optional<Values> rows = narrow_embedding_for(op, narrow, emitter)) return rows;
    if (op.results.empty() || !members_by_result.contains(op.results[0])) return std::nullopt;
    const auto [group, member] = members_by_result.at(op.results[0]);
    member->op.operands = op.operands;  // other groups may have replaced some
    if (member != &group->members.back()) return std::nullopt;
    return Values{GroupEmitter(*group, target, exact, narrow, emitter).emit()};
  });
  remove_dead_ops(module);
  if (target.joined_image_bytes > 0 && context.sizes != Sizes::Open) join_convolutions(module, target);
  if (target.joined_rows > 0) join_products(module, target);
}

}  // namespace pirogue
