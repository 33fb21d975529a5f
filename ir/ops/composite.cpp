// Ops of Paddle's that are a few of our others, and so need no kernel and no rule.

#include "ir/ops/support.h"

namespace pirogue {
namespace {

Types infer_dot(const Signature& op) {
  require_dense(op);
  require_same_dtype(op, 0, 1);
  const Type& x = op.operand(0);
  if (x.rank() < 1 || x.rank() > 2 || !compatible(x.shape, op.operand(1).shape)) {
    fail("it needs two vectors or matrices of one shape, not {} and {}", to_string(x),
         to_string(op.operand(1)));
  }
  return {{x.dtype, Shape(x.shape.begin(), x.shape.end() - 1)}};
}

Values expand_dot(Emitter& emitter, const Signature& op, const Values& operands) {
  const ValueId total = emitter.emit("sum", {emitter.emit("multiply", operands)}, {{"axis", -1}});
  return {cast_to(emitter, total, op.operand(0).dtype)};
}

Types infer_sequence_mask(const Signature& op) {
  require_domain(op, 0, Domain::Real);
  Shape shape = op.operand(0).shape;
  shape.push_back(op.attrs.integer("max_len") < 0 ? kDynamic : op.attrs.integer("max_len"));
  return {{op.attrs.dtype("out_dtype"), shape}};
}

Values expand_sequence_mask(Emitter& emitter, const Signature& op, const Values& operands) {
  const ValueId lengths = cast_to(emitter, operands[0], DType::I64);
  const int64_t given = op.attrs.integer("max_len");
  const bool measures = given < 0 && op.operand(0).size() > 0;
  const ValueId end =
      measures ? emitter.emit("max", {lengths}) : emitter.scalar(std::max<int64_t>(given, 0), DType::I64);
  const ValueId places = emitter.emit("arange", {kNoValue, end});
  const ValueId mask =
      emitter.emit("less_than", {places, emitter.emit("unsqueeze", {lengths}, {{"axis", -1}})});
  return {cast_to(emitter, mask, op.attrs.dtype("out_dtype"))};
}

constexpr int kFirstIndex = 2;

// How many of x's leading dims the indices cover. A mask covers as many as it has.
int indexed_dims(const Signature& op) {
  int dims = 0;
  for (int i = kFirstIndex; i < op.operand_count(); ++i) {
    const Type& index = op.operand(i);
    const bool is_mask = index.dtype == DType::Bool;
    if (!is_mask) require_domain(op, i, Domain::Index);
    const int first = dims;
    dims += is_mask ? index.rank() : 1;
    const Shape& shape = op.operand(0).shape;
    if (dims > op.operand(0).rank())
      fail("its indices cover more dims than {} has", to_string(op.operand(0)));
    if (is_mask && !compatible(index.shape, Shape(shape.begin() + first, shape.begin() + dims))) {
      fail("the mask {} does not fit {} at dim {}", to_string(index), to_string(op.operand(0)), first);
    }
  }
  return dims;
}

Types infer_index_put(const Signature& op) {
  require_dense(op);
  require_same_dtype(op, 0, 1);
  indexed_dims(op);
  return {op.operand(0)};
}

// The indices as one tensor, with the coordinates in its last dim.
ValueId coordinates_of(Emitter& emitter, const Values& indices) {
  Values columns;
  for (const ValueId index : indices) {
    const Type& type = emitter.type(index);
    if (type.dtype != DType::Bool) {
      columns.push_back(cast_to(emitter, index, DType::I64));
      continue;
    }
    const Values found =
        emitter.emit_all("unstack", {emitter.emit("nonzero", {index})}, {{"axis", 1}, {"num", type.rank()}});
    columns.insert(columns.end(), found.begin(), found.end());
  }
  // Adding zeros broadcasts them, even where their lengths depend on a mask.
  ValueId zeros = emitter.scalar(0, DType::I64);
  for (const ValueId column : columns) zeros = emitter.emit("multiply", {zeros, column});
  for (ValueId& column : columns) column = emitter.emit("add", {column, zeros});
  return emitter.emit("stack", columns, {{"axis", -1}});
}

Values expand_index_put(Emitter& emitter, const Signature& op, const Values& operands) {
  const ValueId x = operands[0];
  const Shape& shape = op.operand(0).shape;
  const int dims = indexed_dims(op);
  const bool accumulates = op.attrs.flag("accumulate");
  if (op.operand_count() == kFirstIndex + 1 && op.operand(kFirstIndex).dtype == DType::Bool &&
      op.operand(1).size() == 1) {
    // One value under one mask keeps every shape static.
    Shape mask_shape = op.operand(kFirstIndex).shape;
    mask_shape.resize(shape.size(), 1);
    const ValueId value = reshape_to(emitter, operands[1], {});
    const ValueId changed = accumulates ? emitter.emit("add", {x, value}) : value;
    return {emitter.emit("where", {reshape_to(emitter, operands[kFirstIndex], mask_shape), changed, x})};
  }
  const ValueId places = coordinates_of(emitter, Values(operands.begin() + kFirstIndex, operands.end()));
  const ValueId updates = emitter.emit("expand_as", {operands[1], emitter.emit("gather_nd", {x, places})});
  if (accumulates) return {emitter.emit("scatter_nd_add", {x, places, updates})};
  const Shape leading(shape.begin(), shape.begin() + dims);
  const int64_t count = element_count(leading);
  const int64_t width = element_count(std::span(shape).subspan(dims));
  if (count == 0 || width == 0) return {emitter.emit("assign", {x})};
  const ValueId numbers = reshape_to(emitter, emitter.emit("arange", {}, {{"end", count}}), leading);
  const ValueId rows = emitter.emit("flatten", {emitter.emit("gather_nd", {numbers, places})});
  const ValueId slices = emitter.emit("reshape", {updates}, {{"shape", Ints{-1, width}}});
  return {reshape_to(emitter, emitter.emit("scatter", {reshape_to(emitter, x, {count, width}), rows, slices}),
                     shape)};
}

// Paddle takes every layout but NCHW, its own default included, to have the channels last.
int affine_channel_dim(const Signature& op) {
  return op.attrs.string("data_layout") == "NCHW" ? 1 : op.operand(0).rank() - 1;
}

Types infer_affine_channel(const Signature& op) {
  require_dense(op);
  require_float(op, 0);
  if (op.operand(0).rank() < 2) fail("x must have a batch and channels, but is {}", to_string(op.operand(0)));
  for (const int i : {1, 2}) {
    require_same_dtype(op, 0, i);
    require_rank(op, i, 1);
    merge_dims(op.operand(i).shape[0], op.operand(0).shape[affine_channel_dim(op)],
               "the coefficients and the channels");
  }
  return {op.operand(0)};
}

Values expand_affine_channel(Emitter& emitter, const Signature& op, const Values& operands) {
  Shape shape(op.operand(0).rank() - affine_channel_dim(op), 1);
  shape[0] = op.operand(1).size();
  const ValueId scale = emitter.emit("reshape", {operands[1]}, {{"shape", shape}});
  const ValueId bias = emitter.emit("reshape", {operands[2]}, {{"shape", shape}});
  return {emitter.emit("add", {emitter.emit("multiply", {operands[0], scale}), bias})};
}

}  // namespace

void declare_composite_ops(OpDefs& ops) {
  ops.push_back({
      .name = "dot",
      .summary = "The inner product of two vectors, or of each pair of rows of two matrices.",
      .operands = {"x", "y"},
      .infer = infer_dot,
      .expand = expand_dot,
      .examples = {"f32[$a], f32[$a]", "i32[$a, $b], i32[$a, $b]"},
  });
  ops.push_back({
      .name = "sequence_mask",
      .summary =
          "For each length, a row of `max_len` flags that are set below it. -1 takes the longest length.",
      .operands = {"x"},
      .attrs = {{"max_len", AttrKind::Int, -1}, {"out_dtype", AttrKind::DType, DType::I64}},
      .attr_operands = {"max_len"},
      .infer = infer_sequence_mask,
      .expand = expand_sequence_mask,
      .examples = {"i64[$a, $b] in 0..9 {max_len = $c}", R"(i32[$a] in 1..9 {out_dtype = "f32"})"},
  });
  ops.push_back({
      .name = "index_put",
      .summary =
          "x[indices] = value, or with `accumulate` +=. The indices are integers or masks, as in NumPy.",
      .operands = {"x", "value", "indices*"},
      .attrs = {{"accumulate", AttrKind::Bool, false}},
      .infer = infer_index_put,
      .expand = expand_index_put,
      .examples = {"f32[$a, $b], f32[], bool[$a]",
                   "f32[$a, $b, $c], f32[$c], i64[$n] in 0..$a, i32[1] in 0..$b",
                   "i64[$a, $b], i64[$n, $b], i64[$n] in 0..$a {accumulate = true}"},
  });
  ops.push_back({
      .name = "affine_channel",
      .summary =
          "x * scale + bias by channel, which is dim 1 if `data_layout` is NCHW and the last otherwise.",
      .operands = {"x", "scale", "bias"},
      .attrs = {{"data_layout", AttrKind::String, "AnyLayout"}},
      .infer = infer_affine_channel,
      .expand = expand_affine_channel,
      .examples = {"f32[2, $c, $h, 3], f32[$c], f32[$c] {data_layout = \"NCHW\"}",
                   "f32[$n, $c], f32[$c], f32[$c]"},
  });
}

}  // namespace pirogue
