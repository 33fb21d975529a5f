// Ops that change some elements of a tensor.
//
// The tensor may be split along the dim that is indexed: each rank applies the updates that fall in its part.

#include <algorithm>

#include "ir/gradients/gradients.h"
#include "ir/ops/routing.h"
#include "ir/ops/support.h"

namespace pirogue {
namespace {

void require_scatter_operands(const Signature& op) {
  require_dense(op);
  require_domain(op, 1, Domain::Index);
  require_same_dtype(op, 0, 2);
}

// Checks that the updates are `lists` dims of slices of x, which lack its first `depth` dims.
void require_slices(const Signature& op, const Shape& lists, int64_t depth) {
  Shape wanted = lists;
  wanted.insert(wanted.end(), op.operand(0).shape.begin() + depth, op.operand(0).shape.end());
  if (compatible(wanted, op.operand(2).shape)) return;
  fail("updates must have the shape {}, but is {}", shape_string(wanted), to_string(op.operand(2)));
}

Types infer_scatter(const Signature& op) {
  require_scatter_operands(op);
  const Type& index = op.operand(1);
  if (op.operand(0).rank() == 0) fail("x must have a dim, but is {}", to_string(op.operand(0)));
  if (index.rank() > 2 || (index.rank() == 2 && !compatible(index.shape[1], 1))) {
    fail("index must be a scalar, a list or a column, but is {}", to_string(index));
  }
  Shape lists(index.shape.begin(), index.shape.begin() + std::min(index.rank(), 1));
  // Paddle lets updates have rows to spare.
  const Shape& updates = op.operand(2).shape;
  if (!lists.empty() && !updates.empty() && updates[0] > lists[0]) lists[0] = updates[0];
  require_slices(op, lists, 1);
  return {op.operand(0)};
}

Types infer_scatter_nd_add(const Signature& op) {
  require_scatter_operands(op);
  const Type& x = op.operand(0);
  const Type& index = op.operand(1);
  if (index.rank() == 0 || index.shape.back() == kDynamic || index.shape.back() > x.rank()) {
    fail("the last dim of index {} must be known, and at most the rank of {}", to_string(index),
         to_string(x));
  }
  require_slices(op, {index.shape.begin(), index.shape.end() - 1}, index.shape.back());
  return {x};
}

Rule slices_rule(const Signature& op, int depth, bool overwrites) {
  Rule rule = Rule::elementwise(op);
  const int rank = op.operand(0).rank();
  for (const int operand : {1, 2}) rule.operands[operand] = TensorFactors(op.operand(operand).rank());
  for (int dim = 1; dim < depth; ++dim) rule.factors[dim].kind = FactorKind::Whole;
  for (int dim = depth; dim < rank; ++dim) rule.operands[2][dim + op.operand(2).rank() - rank] = {dim};
  if (op.result().dtype != DType::Bool) rule.linear = {{0, 2}};
  rule.only_moves_data = overwrites;
  if (depth > 0) localize_part(rule, op, 0, 0);
  if (depth == 1) let_rows_be_sent(rule, op, {.rows = 2, .ids = 1, .dims = op.operand(2).rank() - rank + 1});
  return rule;
}

Types infer_put_along_axis(const Signature& op) {
  require_scatter_operands(op);
  const Type& x = op.operand(0);
  const Type& index = op.operand(1);
  require_rank(op, 1, x.rank());
  require_rank(op, 2, x.rank());
  const int axis = wrap_axis(op.attrs.integer("axis"), x.rank());
  for (int dim = 0; dim < x.rank(); ++dim) {
    for (const Type* other : {&x, &op.operand(2)}) {
      if ((dim != axis || other != &x) && other->shape[dim] != kDynamic &&
          index.shape[dim] > other->shape[dim]) {
        fail("the indices {} reach beyond {} in dim {}", to_string(index), to_string(*other), dim);
      }
    }
  }
  const std::string& reduce = op.attrs.string("reduce");
  const Strings known = {"assign", "add", "mul", "multiply", "mean", "amin", "amax"};
  if (std::find(known.begin(), known.end(), reduce) == known.end()) {
    fail("reduce must be assign, add, mul, mean, amin or amax, not '{}'", reduce);
  }
  if (reduce == "amin" || reduce == "amax") require_domain(op, 0, Domain::Real);
  return {x};
}

Rule put_along_axis_rule(const Signature& op) {
  Rule rule = Rule::elementwise(op);
  const int axis = axis_of(op);
  for (int dim = 0; dim < op.result().rank(); ++dim) {
    const bool aligned = !rule.operands[1][dim].empty() && !rule.operands[2][dim].empty();
    if (dim != axis && aligned) continue;
    if (dim != axis) rule.factors[dim].kind = FactorKind::Whole;
    rule.operands[1][dim] = rule.operands[2][dim] = {};
  }
  const std::string& reduce = op.attrs.string("reduce");
  if (reduce == "assign" || (reduce == "add" && op.result().dtype != DType::Bool)) rule.linear = {{0, 2}};
  rule.only_moves_data = reduce == "assign";
  localize_part(rule, op, 0, axis);
  return rule;
}

}  // namespace

void declare_scatter_ops(OpDefs& ops) {
  ops.push_back({
      .name = "scatter",
      .summary = "x with the rows that `index` names replaced by `updates`. Where an index repeats the last "
                 "update wins, or without `overwrite` they add up.",
      .operands = {"x", "index", "updates"},
      .attrs = with_part_attrs({{"overwrite", AttrKind::Bool, true}}),
      .traits = kUpdatesFirstOperand,
      .infer = infer_scatter,
      .rule = [](const Signature& op) { return slices_rule(op, 1, op.attrs.flag("overwrite")); },
      .gradient = gradients::of_scatter,
      .examples = {"f32[$v, $a], i64[$n] in 0..$v, f32[$n, $a]",
                   "i64[5, $a], i32[$n, 1] in -5..5, i64[$n, $a] {overwrite = false}"},
  });
  ops.push_back({
      .name = "scatter_nd_add",
      .summary = "x with `updates` added to the slices at the coordinates in the last dim of `index`.",
      .operands = {"x", "index", "updates"},
      .attrs = with_part_attrs({}),
      .traits = kUpdatesFirstOperand,
      .infer = infer_scatter_nd_add,
      .rule =
          [](const Signature& op) {
            return slices_rule(op, static_cast<int>(op.operand(1).shape.back()), false);
          },
      .gradient = gradients::of_scatter_nd_add,
      .examples = {"f32[$v, $v, $a], i64[$n, $m, 2] in 0..$v, f32[$n, $m, $a]"},
  });
  ops.push_back({
      .name = "put_along_axis",
      .summary =
          "Writes `values` where `take_along_axis` would read. `reduce` may instead be add, mul, mean, "
          "amin or amax, over the values for one place and, with `include_self`, what was there.",
      .operands = {"arr", "indices", "values"},
      .attrs = with_part_attrs({{"axis", AttrKind::Int},
                                {"reduce", AttrKind::String, "assign"},
                                {"include_self", AttrKind::Bool, true}}),
      .traits = kUpdatesFirstOperand,
      .infer = infer_put_along_axis,
      .rule = put_along_axis_rule,
      .gradient = gradients::of_put_along_axis,
      .examples =
          {"f32[$a, $v], i64[$a, $n] in 0..$v, f32[$a, $n] {axis = 1}",
           R"(f32[$v, 5], i64[$n, 3] in 0..$v, f32[$n, 4] {axis = 0, reduce = "add"})",
           R"(f32[$v, $a], i32[$n, $a] in 0..$v, f32[$n, $a] {axis = 0, reduce = "mean", include_self = false})"},
  });
}

}  // namespace pirogue
