// The ops that cut a tensor into parts.

#include "ir/gradients/gradients.h"
#include "ir/ops/channels_last.h"
#include "ir/ops/limits.h"
#include "ir/ops/run_time_slice.h"
#include "ir/ops/selection.h"
#include "ir/ops/support.h"

namespace pirogue {
namespace {

Ints dropped_axes(const Signature& op) {
  return op.attrs.has("decrease_axis") ? op.attrs.ints("decrease_axis") : Ints{};
}

std::vector<Run> runs_of(const Signature& op) {
  return sliced_runs(op, op.attrs.has("strides") ? "strides" : "", dropped_axes(op));
}

Types infer_slice(const Signature& op) {
  require_dense(op);
  const std::vector<Run> runs = runs_of(op);
  const std::vector<int> dropped = distinct_axes(dropped_axes(op), op.operand(0).rank());
  Type result{op.operand(0).dtype};
  for (int dim = 0; dim < op.operand(0).rank(); ++dim) {
    if (std::count(dropped.begin(), dropped.end(), dim) == 0) result.shape.push_back(runs[dim].count);
  }
  return {result};
}

Rule slice_rule(const Signature& op) {
  if (op.runtime_attrs.empty() && dropped_axes(op).empty()) return selection_rule(op, slice_selection(op));
  const int rank = op.operand(0).rank();
  Rule rule =
      rule_apart_from(op, distinct_axes(op.attrs.ints("axes"), rank), distinct_axes(dropped_axes(op), rank));
  mark_as_copying(rule, {0});
  let_slice_stay_split(rule, op);
  return rule;
}

// A window needs a dim of the result to stand on, so dims are dropped by an op of their own.
Values expand_slice(Emitter& emitter, const Signature& op, const Values& operands) {
  if (dropped_axes(op).empty()) return {};
  const std::vector<Run> runs = runs_of(op);
  Attrs attrs = op.attrs;
  attrs.erase("decrease_axis");
  Ints ends = attrs.ints("ends");
  const std::vector<int> dropped = distinct_axes(dropped_axes(op), op.operand(0).rank());
  for (size_t i = 0; i < ends.size(); ++i) {
    const int dim = wrap_axis(attrs.ints("axes")[i], op.operand(0).rank());
    const bool forward = !attrs.has("strides") || attrs.ints("strides")[i] > 0;
    if (forward && std::count(dropped.begin(), dropped.end(), dim) != 0) ends[i] = runs[dim].start + 1;
  }
  attrs.set("ends", ends);
  return {
      emitter.emit("squeeze", {emitter.emit(op.def->name, operands, attrs)}, {{"axis", dropped_axes(op)}})};
}

std::optional<int64_t> slice_view_offset(const Signature& op) {
  const Shape& shape = op.operand(0).shape;
  const Shape strides = strides_of(shape);
  const std::vector<Run> runs = runs_of(op);
  int64_t offset = 0;
  bool inside_stretch = false;
  for (size_t dim = 0; dim < runs.size(); ++dim) {
    if (runs[dim].step != 1 || (inside_stretch && runs[dim].count != shape[dim])) return std::nullopt;
    inside_stretch = inside_stretch || runs[dim].count != 1;
    offset += runs[dim].start * strides[dim];
  }
  return offset;
}

// Parts of x with these lengths along `axis`, which may be unknown.
Types parts_of(const Signature& op, const Shape& lengths) {
  Types parts(lengths.size(), op.operand(0));
  for (size_t i = 0; i < parts.size(); ++i) {
    if (op.is_runtime("axis")) {
      parts[i].shape.assign(parts[i].rank(), kDynamic);
    } else {
      parts[i].shape[wrap_axis(op.attrs.integer("axis"), parts[i].rank())] = lengths[i];
    }
  }
  return parts;
}

int64_t axis_size(const Signature& op) {
  require_dense(op);
  if (op.is_runtime("axis")) return kDynamic;
  return op.operand(0).shape[wrap_axis(op.attrs.integer("axis"), op.operand(0).rank())];
}

void check_part_count(int64_t count) {
  if (count < 1 || count > kMostParts) fail("it gives 1 to {} parts, not {}", kMostParts, count);
}

Types infer_split(const Signature& op) {
  const int64_t size = axis_size(op);
  const Ints& sections = op.attrs.ints("sections");
  if (sections.empty()) fail("sections is empty");
  check_part_count(std::ssize(sections));
  if (op.is_runtime("sections")) return parts_of(op, Shape(sections.size(), kDynamic));
  int64_t total = 0;
  for (const int64_t length : sections) {
    if (length < -1) fail("the sections {} are out of range", list_string(sections));
    total += std::max<int64_t>(length, 0);
  }
  const auto inferred = std::count(sections.begin(), sections.end(), -1);
  if (inferred > 1) fail("the sections {} have more than one -1", list_string(sections));
  Shape lengths = sections;
  if (size != kDynamic) {
    if (inferred == 1 ? total > size : total != size)
      fail("the sections {} do not add up to {}", list_string(sections), size);
    std::replace(lengths.begin(), lengths.end(), int64_t{-1}, size - total);
  }
  return parts_of(op, lengths);
}

Types infer_split_with_num(const Signature& op) {
  const int64_t size = axis_size(op);
  const int64_t count = op.attrs.integer("num");
  check_part_count(count);
  if (size != kDynamic && size % count != 0) fail("a dim of {} does not divide into {} parts", size, count);
  return parts_of(op, Shape(count, size == kDynamic ? kDynamic : size / count));
}

Types infer_unbind(const Signature& op) {
  if (!op.runtime_attrs.empty()) fail("its attributes must be constant");
  const int64_t stated = op.attrs.has("num") ? op.attrs.integer("num") : 0;
  const int64_t count = merge_dims(axis_size(op), stated > 0 ? stated : kDynamic, "the dim and num");
  if (count == kDynamic) fail("the size of the dim must be known, but x is {}", to_string(op.operand(0)));
  check_part_count(count);
  Type item{op.operand(0).dtype, op.operand(0).shape};
  item.shape.erase(item.shape.begin() + wrap_axis(op.attrs.integer("axis"), item.rank()));
  return Types(count, item);
}

Values expand_into_slices(Emitter& emitter, const Signature& op, const Values& operands) {
  const int64_t axis = wrap_axis(op.attrs.integer("axis"), op.operand(0).rank());
  Values parts;
  int64_t begin = 0;
  for (const Type& part : op.results) {
    const bool drops_dim = part.rank() < op.operand(0).rank();
    const int64_t end = begin + (drops_dim ? 1 : part.shape[axis]);
    const ValueId slice =
        emitter.emit("slice", operands, {{"axes", Ints{axis}}, {"starts", Ints{begin}}, {"ends", Ints{end}}});
    parts.push_back(drops_dim ? emitter.emit("squeeze", {slice}, {{"axis", Ints{axis}}}) : slice);
    begin = end;
  }
  return parts;
}

int sliced_leading_dims(const Signature& op) {
  int moved = 0;
  for (const int64_t axis : op.attrs.ints("axes"))
    moved = std::max(moved, wrap_axis(axis, op.operand(0).rank()) + 1);
  return moved;
}

void declare_slices(OpDefs& ops) {
  OpDef def{
      .name = "slice",
      .summary =
          "x[start:end] along each of `axes`, as in Python. The dims in `decrease_axis` are then dropped.",
      .operands = {"input"},
      .attrs = {{"axes", AttrKind::Ints},
                {"starts", AttrKind::Ints},
                {"ends", AttrKind::Ints},
                {"infer_flags", AttrKind::Ints, Ints{}},
                {"decrease_axis", AttrKind::Ints, Ints{}}},
      .attr_operands = {"starts", "ends"},
      .traits = kKeepsLod | kRuleTakesRuntimeAttrs | kRearranges,
      .infer = infer_slice,
      .rule = slice_rule,
      .expand = expand_slice,
      .gradient = gradients::of_slice,
      .view_offset = slice_view_offset,
      .in_half = InHalf::WithOperands,
      .channels_last = ChannelsLast::WithFirst,
      .to_channels_last = move_axes,
      .leading_dims_moved = sliced_leading_dims,
      .examples = {"f32[9, $a] {axes = [0], starts = [2], ends = [-1]}",
                   "i64[$a, $b, $c] {axes = [2, 0], starts = [-3, 1], ends = [100, $d]}",
                   "f32[$a, $b] {axes = [1], starts = [-20], ends = [20]}",
                   "f32[$a, $b, $c] {axes = [1], starts = [-1], ends = [0], decrease_axis = [1]}"},
  };
  ops.push_back(def);
  def.name = "strided_slice";
  def.leading_dims_moved = nullptr;
  def.summary = "x[start:end:stride] along each of `axes`, as in Python. Strides may be negative.";
  def.operands = {"x"};
  def.attrs.insert(def.attrs.begin() + 3, {"strides", AttrKind::Ints});
  def.attr_operands.push_back("strides");
  def.examples = {"f32[17, $a] {axes = [0], starts = [1], ends = [16], strides = [$s]}",
                  "f32[$a, $b] {axes = [0, 1], starts = [-1, 0], ends = [-100, $b], strides = [-1, 2]}",
                  "f32[$a, $b] {axes = [0, 1], starts = [-$a, -$c], ends = [$a, -$d], strides = [1, -$s]}",
                  "i32[$a, 13] {axes = [1], starts = [11], ends = [$e], strides = [-3]}"};
  ops.push_back(def);
}

}  // namespace

Selection slice_selection(const Signature& op) {
  Selection selection;
  for (const Run& run : runs_of(op)) selection.push_back({run});
  return selection;
}

void declare_slice_ops(OpDefs& ops) {
  declare_slices(ops);
  ops.push_back({
      .name = "split",
      .summary = "Cuts x along `axis` into parts of the lengths in `sections`, where one -1 takes the rest.",
      .operands = {"x"},
      .attrs = {{"sections", AttrKind::Ints}, {"axis", AttrKind::Int, 0}},
      .attr_operands = {"sections", "axis"},
      .traits = kRearranges,
      .infer = infer_split,
      .expand = expand_into_slices,
      .examples = {"f32[$a, 12] {sections = [2, -1, 1], axis = 1}", "i64[9, $a] {sections = [$b, -1]}"},
  });
  ops.push_back({
      .name = "split_with_num",
      .summary = "Cuts x along `axis` into `num` equal parts.",
      .operands = {"x"},
      .attrs = {{"num", AttrKind::Int}, {"axis", AttrKind::Int, 0}},
      .attr_operands = {"axis"},
      .infer = infer_split_with_num,
      .expand = expand_into_slices,
      .examples = {"f32[$a, 12] {num = 3, axis = -1}"},
  });
  ops.push_back({
      .name = "unbind",
      .summary = "Each item of the input along `axis`, without that dim.",
      .operands = {"input"},
      .attrs = {{"axis", AttrKind::Int, 0}},
      .infer = infer_unbind,
      .expand = expand_into_slices,
      .examples = {"f32[$a, 3, $b] {axis = 1}"},
  });
  ops.push_back({
      .name = "unstack",
      .summary = "As `unbind`. `num`, unless 0, is the size of the dim.",
      .operands = {"x"},
      .attrs = {{"axis", AttrKind::Int, 0}, {"num", AttrKind::Int, 0}},
      .infer = infer_unbind,
      .expand = expand_into_slices,
      .examples = {"f32[2, $a] {num = 2}"},
  });
}

}  // namespace pirogue
