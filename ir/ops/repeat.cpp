// The ops that repeat a tensor's elements.

#include "ir/gradients/gradients.h"
#include "ir/ops/selection.h"
#include "ir/ops/sliding.h"
#include "ir/ops/support.h"

namespace pirogue {
namespace {

Shape with_leading_ones(Shape shape, size_t rank) {
  if (shape.size() < rank) shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

// A -1 in `wanted` is either x's own dim, or a dim that is not known yet.
Types broadcast_to(const Type& x, Shape wanted, bool minus_one_keeps) {
  if (wanted.size() < x.shape.size())
    fail("cannot expand {} to {}, which has fewer dims", to_string(x), list_string(wanted));
  const size_t added = wanted.size() - x.shape.size();
  Shape shape = wanted;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    const int64_t size = dim < added ? 1 : x.shape[dim - added];
    const bool keeps = minus_one_keeps && shape[dim] == -1;
    if (shape[dim] < -1 || (keeps && dim < added) || (size != 1 && !compatible(size, shape[dim])))
      fail("cannot expand {} to {}", to_string(x), list_string(wanted));
    if (keeps || (shape[dim] == kDynamic && size != 1)) shape[dim] = size;
  }
  return {{x.dtype, shape}};
}

Types infer_expand(const Signature& op) {
  require_dense(op);
  const Type& x = op.operand(0);
  const Ints& shape = op.attrs.ints("shape");
  if (op.is_runtime("shape"))
    return broadcast_to(x, Shape(std::max(shape.size(), x.shape.size()), kDynamic), false);
  return broadcast_to(x, shape, true);
}

Types infer_expand_as(const Signature& op) {
  require_dense(op);
  return broadcast_to(op.operand(0), op.has(1) ? op.operand(1).shape : op.attrs.ints("target_shape"),
                      !op.has(1));
}

Values expand_to_result(Emitter& emitter, const Signature& op, const Values& operands) {
  return {emitter.emit("expand", {operands[0]}, {{"shape", op.result().shape}})};
}

Types infer_tile(const Signature& op) {
  require_dense(op);
  const Type& x = op.operand(0);
  const size_t rank = std::max(x.shape.size(), op.attrs.ints("repeat_times").size());
  if (op.is_runtime("repeat_times")) return {{x.dtype, Shape(rank, kDynamic)}};
  const Shape times = with_leading_ones(bounded_ints(op, "repeat_times", 0), rank);
  Shape shape = with_leading_ones(x.shape, rank);
  for (size_t dim = 0; dim < rank; ++dim) shape[dim] = element_count(Shape{shape[dim], times[dim]});
  const Ints& cropped = op.attrs.ints("shape");
  if (cropped.empty()) return {{x.dtype, shape}};
  require_length(op, "shape", rank);
  for (size_t dim = 0; dim < rank; ++dim) {
    if (cropped[dim] < 0 || cropped[dim] > shape[dim])
      fail("cannot crop {} to {}", shape_string(shape), list_string(cropped));
  }
  return {{x.dtype, cropped}};
}

// Of both expand and tile. A rank fetches at most one period of a tiled dim, starting where its part does.
Rule repeat_rule(const Signature& op) {
  Rule rule = Rule::elementwise(op);
  const int added = op.result().rank() - op.operand(0).rank();
  const Shape periods = with_leading_ones(op.operand(0).shape, op.result().rank());
  for (int dim = added; dim < op.result().rank(); ++dim) {
    if (periods[dim] == 1 || periods[dim] == op.result().shape[dim]) continue;
    rule.operands[0][dim - added] = {dim};
    rule.factors[dim].kind = FactorKind::Windowed;
    rule.factors[dim].window = [period = periods[dim]](int, Range range) {
      return cyclic_indices(range.begin, std::min(range.size(), period), period);
    };
  }
  rule.linear = {{0}};
  rule.only_moves_data = true;
  rule.localize = [](LocalOp& local) { local.attrs.set("shape", shape_of(local.results[0])); };
  return rule;
}

Types infer_meshgrid(const Signature& op) {
  if (op.operand_count() > kMaxRank)
    fail("it takes at most {} operands, not {}", kMaxRank, op.operand_count());
  require_dense(op);
  Type grid{op.operand(0).dtype};
  for (int i = 0; i < op.operand_count(); ++i) {
    require_same_dtype(op, 0, i);
    if (op.operand(i).rank() > 0) require_rank(op, i, 1);
    grid.shape.push_back(op.operand(i).size());
  }
  return Types(op.operand_count(), grid);
}

Values expand_meshgrid(Emitter& emitter, const Signature& op, const Values& operands) {
  Values grids;
  for (size_t i = 0; i < operands.size(); ++i) {
    Shape line(operands.size(), 1);
    line[i] = op.result().shape[i];
    grids.push_back(
        expand_to_result(emitter, op, {emitter.emit("reshape", {operands[i]}, {{"shape", line}})})[0]);
  }
  return grids;
}

Types infer_repeat_interleave(const Signature& op) {
  require_dense(op);
  Type result{op.operand(0).dtype, op.operand(0).shape};
  int64_t& size = result.shape[wrap_axis(op.attrs.integer("axis"), result.rank())];
  if (op.has(1)) {
    require_dtype(op, 1, {DType::I32, DType::I64});
    if (op.operand(1).size() != 1)
      merge_dims(op.operand(1).size(), size, "the number of repeats and the dim");
    size = kDynamic;
  } else {
    size = element_count(Shape{size, bounded_integer(op, "repeats", 0)});
  }
  size = merge_dims(size, bounded_integer(op, "output_size", -1), "the repeated dim and output_size");
  return {result};
}

Values expand_repeat_interleave(Emitter& emitter, const Signature& op, const Values& operands) {
  const int64_t inner = wrap_axis(op.attrs.integer("axis"), op.operand(0).rank()) + 1;
  Shape shape = op.operand(0).shape;
  shape.insert(shape.begin() + inner, op.attrs.integer("repeats"));
  const ValueId column = emitter.emit("unsqueeze", operands, {{"axis", Ints{inner}}});
  return {emitter.emit("reshape", {emitter.emit("expand", {column}, {{"shape", shape}})},
                       {{"shape", op.result().shape}})};
}

}  // namespace

void declare_repeat_ops(OpDefs& ops) {
  ops.push_back({
      .name = "expand",
      .summary = "Broadcasts x to `shape`, in which -1 keeps x's dim.",
      .operands = {"x"},
      .attrs = {{"shape", AttrKind::Ints, Ints{}}},
      .attr_operands = {"shape"},
      .traits = kKeepsLod,
      .infer = infer_expand,
      .rule = repeat_rule,
      .gradient = PIROGUE_GRADIENT(g.summed_to(x.shape())),
      .in_half = InHalf::WithOperands,
      .examples = {"f32[$a, 1] {shape = [$b, -1, $c]}", "i64[] {shape = [$a, $b]}"},
  });
  ops.push_back({
      .name = "expand_as",
      .summary = "Broadcasts x to the shape of y, or else to `target_shape`.",
      .operands = {"x", "y?"},
      .attrs = {{"target_shape", AttrKind::Ints, Ints{}}},
      .infer = infer_expand_as,
      .expand = expand_to_result,
      .examples = {"f32[1, $b], f32[$c, $a, $b]", "f32[$b] {target_shape = [$a, $b]}"},
  });
  ops.push_back({
      .name = "tile",
      .summary = "Repeats x along each dim. The shorter of its shape and `repeat_times` gets leading ones. "
                 "`shape`, set in a rank's program, crops the result.",
      .operands = {"x"},
      .attrs = {{"repeat_times", AttrKind::Ints, Ints{}}, {"shape", AttrKind::Ints, Ints{}}},
      .attr_operands = {"repeat_times"},
      .traits = kKeepsLod,
      .infer = infer_tile,
      .rule = repeat_rule,
      .gradient = gradients::of_tile,
      .in_half = InHalf::WithOperands,
      .examples = {"f32[$a, $b] {repeat_times = [2, $r, 1]}", "i32[$a, 1, $b] {repeat_times = [$r, 3]}"},
  });
  ops.push_back({
      .name = "meshgrid",
      .summary = "Result i holds operand i along dim i, repeated along the dims of the others.",
      .operands = {"inputs*"},
      .infer = infer_meshgrid,
      .expand = expand_meshgrid,
      .examples = {"f32[$a], f32[$b]", "i64[$a], i64[], i64[$b]"},
  });
  ops.push_back({
      .name = "repeat_interleave",
      .summary = "Repeats each item along `axis` in its place.",
      .operands = {"x"},
      .attrs = {{"repeats", AttrKind::Int}, {"axis", AttrKind::Int}, {"output_size", AttrKind::Int, -1}},
      .infer = infer_repeat_interleave,
      .expand = expand_repeat_interleave,
      .examples = {"f32[$a, $b] {repeats = 3, axis = 0}", "i64[$a, $b] {repeats = $r, axis = -1}"},
  });
  ops.push_back({
      .name = "repeat_interleave_with_tensor_index",
      .summary = "Repeats item i along `axis` as often as repeats[i] says.",
      .operands = {"x", "repeats"},
      .attrs = {{"axis", AttrKind::Int}, {"output_size", AttrKind::Int, -1}},
      .infer = infer_repeat_interleave,
      .examples = {"f32[$a, $b], i64[$b] in 0..4 {axis = 1}"},
  });
}

}  // namespace pirogue
