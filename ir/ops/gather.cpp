// Ops that read a tensor at indices that another gives.
//
// The indexed dim is a reduced factor: a rank that holds part of it gives zeros for the indices in other
// parts.

#include "ir/gradients/gradients.h"
#include "ir/ops/routing.h"
#include "ir/ops/support.h"

namespace pirogue {
namespace {

// The result has the table's dims, with `axis` replaced by the first `index_rank` dims of the indices.
Shape lookup_shape(const Shape& table, int axis, const Shape& indices, int index_rank) {
  Shape shape = table;
  shape.insert(shape.erase(shape.begin() + axis), indices.begin(), indices.begin() + index_rank);
  return shape;
}

int add_indexed_factor(Rule& rule, const Type& table, int dim) {
  // With no rows at all no rank would run the op, and so none would refuse its indices.
  const int factor =
      rule.add_factor(table.shape[dim], table.shape[dim] > 0 ? FactorKind::Reduced : FactorKind::Whole);
  if (table.dtype == DType::Bool) rule.factors[factor].reduction = Reduction::Or;
  return factor;
}

Rule lookup_rule(const Signature& op, int table, int axis) {
  Rule rule = Rule::whole(op);
  const Type& type = op.operand(table);
  for (int dim = 0; dim < op.result().rank(); ++dim)
    rule.results[0][dim] = {rule.add_factor(op.result().shape[dim])};
  const int index_rank = op.result().rank() - type.rank() + 1;
  for (int dim = 0; dim < index_rank; ++dim) rule.operands[1 - table][dim] = {axis + dim};
  for (int dim = 0; dim < type.rank(); ++dim) {
    rule.operands[table][dim] = {dim == axis  ? add_indexed_factor(rule, type, axis)
                                 : dim < axis ? dim
                                              : dim + index_rank - 1};
  }
  if (type.dtype != DType::Bool) rule.linear = {{table}};
  rule.only_selects = true;
  localize_part(rule, op, table, axis);
  let_rows_be_fetched(rule, op, table, axis);
  return rule;
}

Types infer_embedding(const Signature& op) {
  require_domain(op, 0, Domain::Index);
  require_domain(op, 1, Domain::Any);
  require_rank(op, 1, 2);
  return {
      {op.operand(1).dtype, lookup_shape(op.operand(1).shape, 0, op.operand(0).shape, op.operand(0).rank())}};
}

Types infer_gather(const Signature& op) {
  require_domain(op, 0, Domain::Any);
  require_domain(op, 1, Domain::Index);
  const Type& x = op.operand(0);
  const Type& index = op.operand(1);
  if (index.rank() > 2 || (index.rank() == 2 && !compatible(index.shape[1], 1))) {
    fail("index must be a scalar, a list or a column, but is {}", to_string(index));
  }
  const int index_rank = std::min(index.rank(), 1);
  if (op.is_runtime("axis")) return {{x.dtype, Shape(std::max(x.rank() - 1 + index_rank, 0), kDynamic)}};
  return {{x.dtype,
           lookup_shape(x.shape, wrap_axis(op.attrs.integer("axis"), x.rank()), index.shape, index_rank)}};
}

Rule gather_rule(const Signature& op) { return lookup_rule(op, 0, axis_of(op)); }

Types infer_gather_nd(const Signature& op) {
  require_domain(op, 0, Domain::Any);
  require_domain(op, 1, Domain::Index);
  const Type& x = op.operand(0);
  const Type& index = op.operand(1);
  if (index.rank() == 0 || index.shape.back() == kDynamic || index.shape.back() > x.rank()) {
    fail("the last dim of index {} must be known, and at most the rank of {}", to_string(index),
         to_string(x));
  }
  Shape shape(index.shape.begin(), index.shape.end() - 1);
  shape.insert(shape.end(), x.shape.begin() + index.shape.back(), x.shape.end());
  return {{x.dtype, shape}};
}

Rule gather_nd_rule(const Signature& op) {
  Rule rule = Rule::whole(op);
  const int lists = op.operand(1).rank() - 1;
  const auto depth = static_cast<int>(op.operand(1).shape.back());
  for (int dim = 0; dim < op.result().rank(); ++dim) {
    rule.results[0][dim] = {rule.add_factor(op.result().shape[dim])};
    (dim < lists ? rule.operands[1][dim] : rule.operands[0][dim - lists + depth]) = {dim};
  }
  if (op.result().dtype != DType::Bool) rule.linear = {{0}};
  rule.only_selects = true;
  if (depth > 0) {
    rule.operands[0][0] = {add_indexed_factor(rule, op.operand(0), 0)};
    localize_part(rule, op, 0, 0);
  }
  return rule;
}

Types infer_take_along_axis(const Signature& op) {
  require_domain(op, 0, Domain::Any);
  require_domain(op, 1, Domain::Index);
  const Type& x = op.operand(0);
  const Type& index = op.operand(1);
  require_rank(op, 1, x.rank());
  const int axis = wrap_axis(op.attrs.integer("axis"), x.rank());
  for (int dim = 0; dim < x.rank(); ++dim) {
    if (dim != axis && x.shape[dim] != kDynamic && index.shape[dim] > x.shape[dim]) {
      fail("the indices {} reach beyond {} in dim {}", to_string(index), to_string(x), dim);
    }
  }
  return {{x.dtype, index.shape}};
}

Rule take_along_axis_rule(const Signature& op) {
  Rule rule = Rule::elementwise(op);
  const int axis = axis_of(op);
  for (int dim = 0; dim < op.result().rank(); ++dim) {
    if (dim != axis && rule.operands[0][dim].empty()) rule.factors[dim].kind = FactorKind::Whole;
  }
  rule.operands[0][axis] = {add_indexed_factor(rule, op.operand(0), axis)};
  if (op.result().dtype != DType::Bool) rule.linear = {{0}};
  rule.only_selects = true;
  localize_part(rule, op, 0, axis);
  return rule;
}

Types infer_index_sample(const Signature& op) {
  require_domain(op, 0, Domain::Any);
  require_domain(op, 1, Domain::Index);
  require_rank(op, 0, 2);
  require_rank(op, 1, 2);
  const int64_t rows = merge_dims(op.operand(0).shape[0], op.operand(1).shape[0], "the rows of x and index");
  return {{op.operand(0).dtype, {rows, op.operand(1).shape[1]}}};
}

Values expand_index_sample(Emitter& emitter, const Signature& /*op*/, const Values& operands) {
  return {emitter.emit("take_along_axis", operands, {{"axis", 1}})};
}

Types infer_one_hot(const Signature& op) {
  require_domain(op, 0, Domain::Index);
  const int64_t classes = op.attrs.integer("num_classes");
  if (classes < 1 && classes != kUnknown) fail("num_classes must be positive, but is {}", classes);
  Shape shape = op.operand(0).shape;
  shape.push_back(classes == kUnknown ? kDynamic : classes);
  return {{DType::F32, shape}};
}

Rule one_hot_rule(const Signature& op) {
  Rule rule = Rule::elementwise(op);
  for (int dim = 0; dim < op.operand(0).rank(); ++dim) rule.operands[0][dim] = {dim};
  rule.localize = [](LocalOp& local) {
    const Range part = local.results[0].back();
    if (local.attrs.integer("global_size") < 0)
      local.attrs.set("global_size", local.attrs.integer("num_classes"));
    local.attrs.set("part_offset", local.attrs.integer("part_offset") + part.begin);
    local.attrs.set("num_classes", part.size());
  };
  return rule;
}

Types infer_shard_index(const Signature& op) {
  require_domain(op, 0, Domain::Index);
  const Type& x = op.operand(0);
  if (x.rank() < 2 || !compatible(x.shape.back(), 1)) {
    fail("x must have at least 2 dims, the last of size 1, but is {}", to_string(x));
  }
  if (!op.runtime_attrs.empty()) return {x};
  for (const char* name : {"index_num", "nshards"}) {
    if (op.attrs.integer(name) <= 0) fail("{} must be positive, but is {}", name, op.attrs.integer(name));
  }
  const int64_t shard = op.attrs.integer("shard_id");
  const int64_t shards = op.attrs.integer("nshards");
  if (shard < 0 || shard >= shards) fail("shard_id {} is out of range for {} shards", shard, shards);
  return {x};
}

Types infer_masked_select(const Signature& op) {
  require_dense(op);
  require_dtype(op, 1, {DType::Bool});
  broadcast_shapes(op.operand(0).shape, op.operand(1).shape);
  return {{op.operand(0).dtype, {kDynamic}}};
}

Types infer_nonzero(const Signature& op) {
  require_dense(op);
  return {{DType::I64, {kDynamic, op.operand(0).rank()}}};
}

std::optional<int64_t> table_rows(const Signature& op, int operand) {
  return operand == 0 ? std::optional(op.operand(1).shape[0]) : std::nullopt;
}

std::optional<int64_t> if_constant(const Signature& op, std::string_view attr) {
  return op.is_runtime(attr) ? std::nullopt : std::optional(op.attrs.integer(attr));
}

void declare_lookups(OpDefs& ops) {
  ops.push_back({
      .name = "embedding",
      .summary = "The rows of `weight` that x names; zeros for `padding_idx`, unless that is -1.",
      .operands = {"x", "weight"},
      .attrs = with_part_attrs({{"padding_idx", AttrKind::Int, -1}, {"sparse", AttrKind::Bool, false}}),
      .traits = kKeepsLod,
      .infer = infer_embedding,
      .rule = [](const Signature& op) { return lookup_rule(op, 1, 0); },
      .gradient = gradients::of_embedding,
      .in_half = InHalf::Always,
      .index_limit = table_rows,
      .fan_in = [](const Signature&, int) { return int64_t{1}; },
      .examples = {"i64[$a, $b] in 0..$v, f32[$v, $d]", "i32[$a] in 0..7, f32[7, $d] {padding_idx = 5}"},
  });
  ops.push_back({
      .name = "gather",
      .summary = "The slices of x along `axis` that `index` names. A negative index counts from the end.",
      .operands = {"x", "index"},
      .attrs = with_part_attrs({{"axis", AttrKind::Int, 0}}),
      .attr_operands = {"axis"},
      .infer = infer_gather,
      .rule = gather_rule,
      .gradient = gradients::of_gather,
      .in_half = InHalf::WithOperands,
      .examples = {"f32[$v, $a], i64[$n] in 0..$v", "f32[$a, 5, $b], i32[$n, 1] in -5..5 {axis = 1}",
                   "bool[$a, $v], i64[] in 0..$v {axis = -1}"},
  });
  ops.push_back({
      .name = "index_select",
      .summary = "The same as `gather`.",
      .operands = {"x", "index"},
      .attrs = with_part_attrs({{"axis", AttrKind::Int, 0}}),
      .infer = infer_gather,
      .rule = gather_rule,
      .gradient = gradients::of_gather,
      .in_half = InHalf::WithOperands,
      .examples = {"f32[$a, $v, $b], i64[$n] in 0..$v {axis = 1}"},
  });
  ops.push_back({
      .name = "gather_nd",
      .summary = "The slices of x at the coordinates in the last dim of `index`.",
      .operands = {"x", "index"},
      .attrs = with_part_attrs({}),
      .infer = infer_gather_nd,
      .rule = gather_nd_rule,
      .gradient = gradients::of_gather_nd,
      .examples = {"f32[$v, $v, $a], i64[$n, $m, 2] in 0..$v", "f32[$v, $a], i32[1] in 0..$v"},
  });
  ops.push_back({
      .name = "take_along_axis",
      .summary =
          "For each of the indices, the element of `arr` at its place, with it for the place along `axis`.",
      .operands = {"arr", "indices"},
      .attrs = with_part_attrs({{"axis", AttrKind::Int}}),
      .infer = infer_take_along_axis,
      .rule = take_along_axis_rule,
      .gradient = gradients::of_take_along_axis,
      .examples = {"f32[$a, $v, $b], i64[$a, $n, $b] in 0..$v {axis = 1}",
                   "f32[$v, 7], i32[$n, 4] in 0..$v {axis = 0}"},
  });
  ops.push_back({
      .name = "index_sample",
      .summary = "From each row of x, the elements that the same row of `index` names.",
      .operands = {"x", "index"},
      .infer = infer_index_sample,
      .expand = expand_index_sample,
      .examples = {"f32[$a, $v], i64[$a, $n] in 0..$v"},
  });
}

}  // namespace

void declare_gather_ops(OpDefs& ops) {
  declare_lookups(ops);
  ops.push_back({
      .name = "one_hot",
      .summary = "Adds a dim of `num_classes`, with 1 at each index and 0 elsewhere.",
      .operands = {"x"},
      .attrs = with_part_attrs({{"num_classes", AttrKind::Int}}),
      .attr_operands = {"num_classes"},
      .traits = kKeepsLod,
      .infer = infer_one_hot,
      .rule = one_hot_rule,
      .index_limit = [](const Signature& op, int) { return if_constant(op, "num_classes"); },
      .examples = {"i64[$a, $b] in 0..$v {num_classes = $v}"},
  });
  ops.push_back({
      .name = "shard_index",
      .summary =
          "Cuts `index_num` indices into `nshards` runs of equal length, the last perhaps shorter. Gives "
          "each index its place in run `shard_id`, or `ignore_value` if it lies in another.",
      .operands = {"x"},
      .attrs = {{"index_num", AttrKind::Int},
                {"nshards", AttrKind::Int},
                {"shard_id", AttrKind::Int},
                {"ignore_value", AttrKind::Int, -1}},
      .traits = kElementwise | kRuleTakesRuntimeAttrs,
      .infer = infer_shard_index,
      .rule = Rule::elementwise,
      .index_limit = [](const Signature& op, int) { return if_constant(op, "index_num"); },
      .examples = {"i64[$a, $b, 1] in 0..20 {index_num = 20, nshards = 3, shard_id = 1}"},
  });
  ops.push_back({
      .name = "masked_select",
      .summary = "The elements of x where the mask holds, after both are broadcast.",
      .operands = {"x", "mask"},
      .infer = infer_masked_select,
      .examples = {"f32[$a, $b], bool[$b]"},
  });
  ops.push_back({
      .name = "nonzero",
      .summary = "The coordinates of the elements that are not zero, one in each row.",
      .operands = {"condition"},
      .infer = infer_nonzero,
      .examples = {"bool[$a, $b]"},
  });
}

}  // namespace pirogue
