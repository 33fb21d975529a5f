// The ops that put a tensor's elements in another order.

#include "ir/gradients/gradients.h"
#include "ir/ops/selection.h"
#include "ir/ops/sliding.h"
#include "ir/ops/support.h"

namespace pirogue {
namespace {

std::vector<int> permutation(const Signature& op) {
  if (op.is_runtime("perm")) fail("perm must be constant");
  require_length(op, "perm", op.operand(0).rank());
  return distinct_axes(op.attrs.ints("perm"), op.operand(0).rank());
}

Types infer_transpose(const Signature& op) {
  require_dense(op);
  Type result{op.operand(0).dtype};
  for (const int dim : permutation(op)) result.shape.push_back(op.operand(0).shape[dim]);
  return {result};
}

Rule transpose_rule(const Signature& op) {
  Rule rule = Rule::whole(op);
  for (const int dim : permutation(op)) {
    const int factor = rule.add_factor(op.operand(0).shape[dim]);
    rule.operands[0][dim] = rule.results[0][factor] = {factor};
  }
  rule.linear = {{0}};
  rule.only_moves_data = true;
  return rule;
}

// Moving only dims of size 1 leaves every element where it is.
std::optional<int64_t> transpose_view_offset(const Signature& op) {
  std::vector<int> order = permutation(op);
  std::erase_if(order, [&](int dim) { return op.operand(0).shape[dim] == 1; });
  return std::is_sorted(order.begin(), order.end()) ? std::optional<int64_t>(0) : std::nullopt;
}

Types infer_flip(const Signature& op) {
  require_dense(op);
  if (!op.is_runtime("axis")) distinct_axes(op.attrs.ints("axis"), std::max(op.operand(0).rank(), 1));
  return {op.operand(0)};
}

Types infer_roll(const Signature& op) {
  require_dense(op);
  if (op.is_runtime("axis")) return {op.operand(0)};
  const Ints& axes = op.attrs.ints("axis");
  require_length(op, "shifts", std::max<size_t>(axes.size(), 1));
  for (const int64_t axis : axes) wrap_axis(axis, op.operand(0).rank());
  return {op.operand(0)};
}

bool rolls_flattened(const Signature& op) {
  return op.attrs.ints("axis").empty() && op.operand(0).rank() != 1;
}

// Rolls the dims 0 to `last` of x as if they were one. The first items along `last` have wrapped round, and
// so come from one row further back than the others.
ValueId roll_as_one_dim(Emitter& emitter, ValueId x, int last, int64_t shift,
                        const std::vector<std::vector<Range>>& shards) {
  const int64_t size = emitter.type(x).shape[last];
  const int64_t wrapped = shift % size;
  const auto along_last = [&] { return emitter.emit("roll", {x}, {{"shifts", wrapped}, {"axis", last}}); };
  if (last == 0) return wrapped == 0 ? x : along_last();
  const auto by_rows = [&](ValueId part, int carry) {
    return roll_as_one_dim(emitter, part, last - 1, shift / size + carry, shards);
  };
  if (wrapped == 0) return by_rows(x, 0);
  if (shards[last].size() <= 1) {
    const Values parts = {
        emitter.emit("slice", {x}, {{"axes", last}, {"starts", size - wrapped}, {"ends", size}}),
        emitter.emit("slice", {x}, {{"axes", last}, {"starts", 0}, {"ends", size - wrapped}})};
    return emitter.emit("concat", {by_rows(parts[0], 1), by_rows(parts[1], 0)}, {{"axis", last}});
  }
  // Slices of a split dim would be spread over the ranks anew, so a mask chooses instead.
  const ValueId rolled = along_last();
  Shape mask_shape(emitter.type(x).rank() - last, 1);
  mask_shape[0] = size;
  const ValueId places = reshape_to(emitter, emitter.emit("arange", {}, {{"end", size}}), mask_shape);
  const ValueId mask = emitter.emit("less_than", {places, emitter.scalar(wrapped, DType::I64)});
  return emitter.emit("where", {mask, by_rows(rolled, 1), by_rows(rolled, 0)});
}

// Once it is split, it is written with rolls along single dims, which pass only what crosses an edge.
Rule flat_roll_rule(const Signature& op) {
  const int64_t size = op.result().size();
  if (size <= 1) return Rule::whole(op);
  Rule rule = Rule::elementwise(op);
  for (Factor& factor : rule.factors) factor.kind = FactorKind::Normalized;
  rule.expand_split = [last = op.result().rank() - 1,
                       shift = (op.attrs.ints("shifts")[0] % size + size) % size](
                          Emitter& emitter, const Values& operands, const auto& shards) {
    return Values{roll_as_one_dim(emitter, operands[0], last, shift, shards)};
  };
  mark_as_copying(rule, {0});
  return rule;
}

Rule unknown_roll_rule(const Signature& op) {
  if (op.is_runtime("axis") || op.attrs.ints("axis").empty()) return Rule::whole(op);
  std::vector<int> dims;
  for (const int64_t axis : op.attrs.ints("axis")) dims.push_back(wrap_axis(axis, op.operand(0).rank()));
  Rule rule = rule_apart_from(op, dims);
  mark_as_copying(rule, {0});
  return rule;
}

Rule roll_rule(const Signature& op) {
  if (!op.runtime_attrs.empty()) return unknown_roll_rule(op);
  if (rolls_flattened(op)) return flat_roll_rule(op);
  const Selection selection = roll_selection(op);
  Rule rule = selection_rule(op, selection);
  // Shifts that come full circle leave a dim parallel, but would not come full circle on a shard of it.
  Ints shifts;
  for (const Window& indices : selection) shifts.push_back(indices.size() == 1 ? 0 : indices[0].count);
  rule.localize = [shifts, localize = rule.localize](LocalOp& local) {
    local.attrs = {{"shifts", shifts}, {"axis", dims_from(0, static_cast<int>(shifts.size()))}};
    localize(local);
  };
  return rule;
}

// `size` times or over the attribute's `factor`.
int64_t multiplied(int64_t size, int64_t factor) {
  return size == kDynamic ? kDynamic : element_count(Shape{size, factor});
}

int64_t divided(int64_t size, int64_t factor, std::string_view what) {
  if (size == kDynamic) return kDynamic;
  if (size % factor != 0) fail("the {}, {}, is not a multiple of {}", what, size, factor);
  return size / factor;
}

Types infer_pixel_shuffle(const Signature& op) {
  const Image x = image_operand(op);
  const int64_t factor = bounded_integer(op, "upscale_factor", 1);
  return {Image{x.batch, divided(x.channels, factor * factor, "number of channels"),
                multiplied(x.height, factor), multiplied(x.width, factor), x.channels_last}
              .type(op.operand(0).dtype)};
}

Types infer_pixel_unshuffle(const Signature& op) {
  const Image x = image_operand(op);
  const int64_t factor = bounded_integer(op, "downscale_factor", 1);
  return {Image{x.batch, multiplied(x.channels, factor * factor), divided(x.height, factor, "height"),
                divided(x.width, factor, "width"), x.channels_last}
              .type(op.operand(0).dtype)};
}

Types infer_channel_shuffle(const Signature& op) {
  divided(image_operand(op).channels, bounded_integer(op, "groups", 1), "number of channels");
  return {op.operand(0)};
}

// Views x as `shape`, transposes that, and views it as the result.
Values shuffle(Emitter& emitter, const Signature& op, ValueId x, const Shape& shape, const Ints& perm) {
  const ValueId moved =
      emitter.emit("transpose", {emitter.emit("reshape", {x}, {{"shape", shape}})}, {{"perm", perm}});
  return {emitter.emit("reshape", {moved}, {{"shape", op.result().shape}})};
}

Values expand_pixel_shuffle(Emitter& emitter, const Signature& op, const Values& operands) {
  const Image x = image_operand(op);
  const int64_t r = op.attrs.integer("upscale_factor");
  const int64_t channels = x.channels / (r * r);
  return x.channels_last ? shuffle(emitter, op, operands[0], {x.batch, x.height, x.width, channels, r, r},
                                   {0, 1, 4, 2, 5, 3})
                         : shuffle(emitter, op, operands[0], {x.batch, channels, r, r, x.height, x.width},
                                   {0, 1, 4, 2, 5, 3});
}

Values expand_pixel_unshuffle(Emitter& emitter, const Signature& op, const Values& operands) {
  const Image x = image_operand(op);
  const int64_t r = op.attrs.integer("downscale_factor");
  const int64_t height = x.height / r;
  const int64_t width = x.width / r;
  return x.channels_last ? shuffle(emitter, op, operands[0], {x.batch, height, r, width, r, x.channels},
                                   {0, 1, 3, 5, 2, 4})
                         : shuffle(emitter, op, operands[0], {x.batch, x.channels, height, r, width, r},
                                   {0, 1, 3, 5, 2, 4});
}

Values expand_channel_shuffle(Emitter& emitter, const Signature& op, const Values& operands) {
  const Image x = image_operand(op);
  const int64_t groups = op.attrs.integer("groups");
  const int64_t members = x.channels / groups;
  return x.channels_last ? shuffle(emitter, op, operands[0], {x.batch, x.height, x.width, groups, members},
                                   {0, 1, 2, 4, 3})
                         : shuffle(emitter, op, operands[0], {x.batch, groups, members, x.height, x.width},
                                   {0, 2, 1, 3, 4});
}

int transposed_leading_dims(const Signature& op) {
  const Ints& perm = op.attrs.ints("perm");
  int moved = op.operand(0).rank();
  while (moved > 0 && wrap_axis(perm[moved - 1], op.operand(0).rank()) == moved - 1) --moved;
  return moved;
}

void declare_shuffles(OpDefs& ops) {
  const AttrDef data_format{"data_format", AttrKind::String, "NCHW"};
  ops.push_back({
      .name = "pixel_shuffle",
      .summary = "Spreads each group of r * r channels over r by r pixels, r being `upscale_factor`.",
      .operands = {"x"},
      .attrs = {{"upscale_factor", AttrKind::Int, 1}, data_format},
      .infer = infer_pixel_shuffle,
      .expand = expand_pixel_shuffle,
      .examples = {"f32[2, 8, $h, $w] {upscale_factor = 2}",
                   "f32[$n, $h, 2, 18] {upscale_factor = 3, data_format = \"NHWC\"}"},
  });
  ops.push_back({
      .name = "pixel_unshuffle",
      .summary = "The inverse of `pixel_shuffle`.",
      .operands = {"x"},
      .attrs = {{"downscale_factor", AttrKind::Int, 1}, data_format},
      .infer = infer_pixel_unshuffle,
      .expand = expand_pixel_unshuffle,
      .examples = {"f32[$n, $c, 8, 6] {downscale_factor = 2}",
                   "f32[$n, 6, 3, $c] {downscale_factor = 3, data_format = \"NHWC\"}"},
  });
  ops.push_back({
      .name = "channel_shuffle",
      .summary = "Interleaves `groups` groups of channels.",
      .operands = {"x"},
      .attrs = {{"groups", AttrKind::Int}, data_format},
      .infer = infer_channel_shuffle,
      .expand = expand_channel_shuffle,
      .examples = {"f32[$n, 12, $h, 2] {groups = 3}",
                   "f32[2, $h, $w, 8] {groups = 2, data_format = \"NHWC\"}"},
  });
}

}  // namespace

Selection flip_selection(const Signature& op) {
  const Shape& shape = op.operand(0).shape;
  Selection selection = select_all(shape);
  if (shape.empty()) return selection;
  for (const int dim : distinct_axes(op.attrs.ints("axis"), op.operand(0).rank())) {
    if (shape[dim] > 1) selection[dim] = {Run{shape[dim] - 1, shape[dim], -1}};
  }
  return selection;
}

Selection roll_selection(const Signature& op) {
  const Ints& axes = op.attrs.ints("axis");
  const Ints& shifts = op.attrs.ints("shifts");
  const Shape shape = axes.empty() ? Shape{op.operand(0).size()} : op.operand(0).shape;
  Shape totals(shape.size());
  for (size_t i = 0; i < shifts.size(); ++i) {
    const int dim = axes.empty() ? 0 : wrap_axis(axes[i], op.operand(0).rank());
    if (shape[dim] > 0) totals[dim] = (totals[dim] + shifts[i] % shape[dim] + shape[dim]) % shape[dim];
  }
  Selection selection = select_all(shape);
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    const int64_t kept = shape[dim] - totals[dim];
    if (totals[dim] != 0) selection[dim] = {Run{kept, totals[dim]}, Run{0, kept}};
  }
  return selection;
}

void declare_permute_ops(OpDefs& ops) {
  ops.push_back({
      .name = "transpose",
      .summary = "Dim i of the result is dim `perm[i]` of x.",
      .operands = {"x"},
      .attrs = {{"perm", AttrKind::Ints}},
      .traits = kRearranges | kNeverFails,
      .infer = infer_transpose,
      .rule = transpose_rule,
      .gradient = gradients::of_transpose,
      .view_offset = transpose_view_offset,
      .in_half = InHalf::WithOperands,
      .leading_dims_moved = transposed_leading_dims,
      .examples = {"f32[$a, $b, $c] {perm = [2, 0, 1]}", "i64[$a, 1, $b] {perm = [1, 0, -1]}"},
  });
  ops.push_back({
      .name = "flip",
      .summary = "Reverses x along each dim in `axis`.",
      .operands = {"x"},
      .attrs = {{"axis", AttrKind::Ints}},
      .infer = infer_flip,
      .rule = [](const Signature& op) { return selection_rule(op, flip_selection(op)); },
      .gradient = gradients::by_same_op,
      .in_half = InHalf::WithOperands,
      .examples = {"f32[$a, $b, $c] {axis = [0, -1]}", "i32[$a, $b] {axis = [1]}"},
  });
  ops.push_back({
      .name = "roll",
      .summary =
          "Moves element i to i + shift along each axis, wrapping round. With no axis it rolls x as one dim.",
      .operands = {"x"},
      .attrs = {{"shifts", AttrKind::Ints}, {"axis", AttrKind::Ints, Ints{}}},
      .attr_operands = {"shifts"},
      .traits = kRuleTakesRuntimeAttrs | kRearranges,
      .infer = infer_roll,
      .rule = roll_rule,
      .gradient = gradients::of_roll,
      .in_half = InHalf::WithOperands,
      .examples = {"f32[$a, $b] {shifts = [$s], axis = [0]}",
                   "i64[$a, $b, $c] {shifts = [-2, 13, $s], axis = [-1, 0, 2]}",
                   "f32[$a, $b] {shifts = [1, $b], axis = [0, 1]}", "f32[$a, $b] {shifts = [$s]}",
                   "i32[$a, $b, $c] {shifts = [-23]}"},
  });
  declare_shuffles(ops);
}

}  // namespace pirogue
