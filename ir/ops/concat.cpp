// The ops that join tensors.

#include <numeric>

#include "ir/gradients/gradients.h"
#include "ir/ops/channels_last.h"
#include "ir/ops/limits.h"
#include "ir/ops/selection.h"
#include "ir/ops/support.h"

namespace pirogue {
namespace {

// The shape that all operands have, apart from the dim `free`.
Shape common_shape(const Signature& op, int free) {
  Shape shape = op.operand(0).shape;
  for (int i = 1; i < op.operand_count(); ++i) {
    for (int dim = 0; dim < op.operand(0).rank(); ++dim) {
      if (dim == free) continue;
      const int64_t size = op.operand(i).shape[dim];
      if (!compatible(shape[dim], size))
        fail("operand {} is {}, but the others have {} in dim {}", i, to_string(op.operand(i)), shape[dim],
             dim);
      if (size != kDynamic) shape[dim] = size;
    }
  }
  return shape;
}

void require_alike(const Signature& op) {
  require_dense(op);
  for (int i = 1; i < op.operand_count(); ++i) {
    require_same_dtype(op, 0, i);
    require_rank(op, i, op.operand(0).rank());
  }
}

// The sequences of each operand in turn; none unless all have as many levels.
Lod joined_lod(const Signature& op) {
  Lod lod = op.operand(0).lod;
  for (int i = 1; i < op.operand_count(); ++i) {
    const Lod& next = op.operand(i).lod;
    if (next.size() != lod.size()) return {};
    if (!lod.empty() && std::ssize(lod.back()) + std::ssize(next.back()) > kLargestTable)
      fail("its result would have more than {} sequences", kLargestTable);
    for (size_t level = 0; level < lod.size(); ++level) {
      const int64_t base = lod[level].back();
      for (size_t j = 1; j < next[level].size(); ++j) lod[level].push_back(base + next[level][j]);
    }
  }
  return lod;
}

Types infer_concat(const Signature& op) {
  require_alike(op);
  const Type& first = op.operand(0);
  if (op.is_runtime("axis")) return {{first.dtype, Shape(first.rank(), kDynamic)}};
  const int axis = wrap_axis(op.attrs.integer("axis"), first.rank());
  Type result{first.dtype, common_shape(op, axis)};
  int64_t& total = result.shape[axis];
  for (int i = 1; i < op.operand_count() && total != kDynamic; ++i) {
    const int64_t size = op.operand(i).shape[axis];
    if (__builtin_add_overflow(total, size, &total)) fail("its result is too large");
    if (size == kDynamic) total = kDynamic;
  }
  if (axis == 0) result.lod = joined_lod(op);
  return {result};
}

Rule concat_rule(const Signature& op) {
  Rule rule = Rule::elementwise(op);
  const int axis = wrap_axis(op.attrs.integer("axis"), op.result().rank());
  Ints offsets = {0};
  for (int i = 0; i < op.operand_count(); ++i) {
    rule.operands[i][axis] = {axis};
    offsets.push_back(offsets.back() + op.operand(i).shape[axis]);
  }
  rule.factors[axis].kind = FactorKind::Windowed;
  rule.factors[axis].window = [offsets](int operand, Range range) {
    const int64_t offset = offsets[operand];
    return part_of({Run{0, offsets[operand + 1] - offset}}, {range.begin - offset, range.end - offset});
  };
  rule.linear = {std::vector<int>(op.operand_count())};
  std::iota(rule.linear[0].begin(), rule.linear[0].end(), 0);
  rule.only_moves_data = true;
  return rule;
}

Types infer_stack(const Signature& op) {
  require_alike(op);
  Shape shape = common_shape(op, -1);
  shape.insert(shape.begin() + wrap_axis(op.attrs.integer("axis"), op.operand(0).rank() + 1),
               op.operand_count());
  return {{op.operand(0).dtype, shape}};
}

Values expand_stack(Emitter& emitter, const Signature& op, const Values& operands) {
  const int64_t axis = op.attrs.integer("axis");
  Values items;
  for (const ValueId x : operands) items.push_back(emitter.emit("unsqueeze", {x}, {{"axis", Ints{axis}}}));
  return {emitter.emit("concat", items, {{"axis", axis}})};
}

std::vector<Nest> concat_nests(const Signature& op, int /*rank*/) {
  const int axis = wrap_axis(op.attrs.integer("axis"), op.result().rank());
  std::vector<Nest> nests;
  Shape start(op.result().rank());
  for (int i = 0; i < op.operand_count(); ++i) {
    if (op.operand(i).rank() != op.result().rank()) return {};
    if (const auto offset = unbroken_offset(op.operand(i), start, op.result())) nests.push_back({i, *offset});
    start[axis] += op.operand(i).shape[axis];
  }
  return nests;
}

}  // namespace

void declare_concat_ops(OpDefs& ops) {
  ops.push_back({
      .name = "concat",
      .summary = "Joins the operands along `axis`.",
      .operands = {"x*"},
      .attrs = {{"axis", AttrKind::Int, 0}},
      .attr_operands = {"axis"},
      .traits = kKeepsLod | kRearranges,
      .infer = infer_concat,
      .rule = concat_rule,
      .gradient = gradients::of_concat,
      .in_half = InHalf::WithOperands,
      .channels_last = ChannelsLast::WithAll,
      .to_channels_last = move_axis,
      .nests = concat_nests,
      .examples = {"f32[$a, $b], f32[$a, $c], f32[$a, $d] {axis = 1}", "i64[$a, $b], i64[0, $b], i64[$c, $b]",
                   "f32[$a, $b] {axis = -1}"},
  });
  ops.push_back({
      .name = "stack",
      .summary = "Joins operands of one shape along a new dim.",
      .operands = {"x*"},
      .attrs = {{"axis", AttrKind::Int, 0}},
      .traits = kRearranges,
      .infer = infer_stack,
      .expand = expand_stack,
      .examples = {"f32[$a, $b], f32[$a, $b], f32[$a, $b] {axis = -1}", "i32[], i32[]"},
  });
}

}  // namespace pirogue
