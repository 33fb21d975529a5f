// Ops on the diagonals of matrices. To a rank, a diagonal of the global matrix is another of its own box.

#include "ir/ops/diagonal.h"

#include "ir/gradients/gradients.h"
#include "ir/ops/support.h"

namespace pirogue {
namespace {

Types infer_fill_diagonal(const Signature& op) {
  require_dense(op);
  require_same_dtype(op, 0, 1);
  const Type& x = op.operand(0);
  const Type& y = op.operand(1);
  if (x.rank() < 2) fail("x must have at least 2 dims, but is {}", to_string(x));
  require_rank(op, 1, x.rank() - 1);
  if (!op.runtime_attrs.empty()) return {x};
  const int dim1 = axis_of(op, "dim1");
  const int dim2 = axis_of(op, "dim2");
  if (dim1 == dim2) fail("dim1 and dim2 are both dim {}", dim1);
  Shape wanted;
  for (int dim = 0; dim < x.rank(); ++dim) {
    if (dim != dim1 && dim != dim2) wanted.push_back(x.shape[dim]);
  }
  wanted.push_back(kDynamic);
  if (x.shape[dim1] != kDynamic && x.shape[dim2] != kDynamic) {
    const int64_t length = Diagonal(x.shape[dim1], x.shape[dim2], op.attrs.integer("offset")).length;
    if (length < 0) fail("{} has no diagonal at offset {}", to_string(x), op.attrs.integer("offset"));
    const int64_t skip = op.attrs.integer("skip");
    wanted.back() = skip >= 0 && skip <= y.shape.back() - length ? y.shape.back() : length;
    if (skip > 0 && y.shape.back() != kDynamic && skip > y.shape.back() - length) {
      fail("{} is too short for a diagonal of {} after the first {}", to_string(y), length, skip);
    }
  }
  if (!compatible(wanted, y.shape))
    fail("y must have the shape {}, but is {}", shape_string(wanted), to_string(y));
  return {x};
}

Rule fill_diagonal_rule(const Signature& op) {
  if (op.attrs.integer("skip") >= 0) return Rule::whole(op);
  Rule rule = Rule::elementwise(op);
  const Shape& shape = op.result().shape;
  const int dim1 = axis_of(op, "dim1");
  const int dim2 = axis_of(op, "dim2");
  const int64_t offset = op.attrs.integer("offset");
  const Diagonal diagonal(shape[dim1], shape[dim2], offset);
  rule.operands[1].clear();
  for (int dim = 0; dim < op.result().rank(); ++dim) {
    if (dim != dim1 && dim != dim2) rule.operands[1].push_back({dim});
  }
  // A rank reads the elements of y that belong in its rows.
  rule.operands[1].push_back({dim1});
  const auto place_in_y = [diagonal](int64_t row) {
    return std::clamp<int64_t>(row - diagonal.first_row, 0, diagonal.length);
  };
  rule.factors[dim1].kind = FactorKind::Windowed;
  rule.factors[dim1].window = [place_in_y](int operand, Range rows) {
    if (operand == 0) return Window{{rows.begin, rows.size()}};
    return Window{{place_in_y(rows.begin), place_in_y(rows.end) - place_in_y(rows.begin)}};
  };
  mark_as_copying(rule, {0, 1});
  rule.localize = [=](LocalOp& local) {
    const Range rows = local.results[0][dim1];
    const Range columns = local.results[0][dim2];
    const int64_t own_offset = offset + rows.begin - columns.begin;
    const Diagonal own(rows.size(), columns.size(), own_offset);
    if (own.length <= 0) return local.become_copy_of(0);
    local.attrs.set("offset", own_offset);
    local.attrs.set("skip", place_in_y(rows.begin + own.first_row) - place_in_y(rows.begin));
  };
  return rule;
}

Types infer_triangle(const Signature& op) {
  require_dense(op);
  if (op.operand(0).rank() < 2) fail("x must have at least 2 dims, but is {}", to_string(op.operand(0)));
  return {op.operand(0)};
}

Rule triangle_rule(const Signature& op) {
  Rule rule = Rule::elementwise(op);
  const size_t last = op.result().shape.size() - 1;
  const int64_t diagonal =
      std::clamp(op.attrs.integer("diagonal"), -op.result().shape[last - 1], op.result().shape[last]);
  if (op.result().dtype != DType::Bool) rule.linear = {{0}};
  rule.localize = [last, diagonal](LocalOp& local) {
    local.attrs.set("diagonal", diagonal + local.results[0][last - 1].begin - local.results[0][last].begin);
  };
  return rule;
}

OpDef triangle_op(const char* name, const std::string& side) {
  return {
      .name = name,
      .summary = "x with zeros " + side + " a `diagonal` of its last two dims; 1 is just above the main one.",
      .operands = {"x"},
      .attrs = {{"diagonal", AttrKind::Int, 0}},
      .traits = kUpdatesFirstOperand,
      .infer = infer_triangle,
      .rule = triangle_rule,
      .gradient = gradients::by_same_op,
      .examples = {"f32[$a, $b]", "i64[$a, $b, $c] {diagonal = -2}", "bool[$a, $b] {diagonal = $c}"},
  };
}

}  // namespace

void declare_diagonal_ops(OpDefs& ops) {
  ops.push_back({
      .name = "fill_diagonal_tensor",
      .summary = "x with y written along a diagonal of `dim1` and `dim2`. y has x's other dims and then the "
                 "diagonal's length; a rank's y may be longer, and is read after the first `skip`.",
      .operands = {"x", "y"},
      .attrs = {{"offset", AttrKind::Int, 0},
                {"dim1", AttrKind::Int, 0},
                {"dim2", AttrKind::Int, 1},
                {"skip", AttrKind::Int, -1}},
      .traits = kUpdatesFirstOperand | kKeepsLod,
      .infer = infer_fill_diagonal,
      .rule = fill_diagonal_rule,
      .gradient = gradients::of_fill_diagonal,
      .examples = {"f32[$a, $a], f32[$a]", "f32[7, $a, 9], f32[$a, 6] {offset = 3, dim2 = 2}",
                   "i64[$a, 5, 8], i64[$a, 5] {offset = -2, dim1 = -1, dim2 = 1}"},
  });
  ops.push_back(triangle_op("tril", "above"));
  ops.push_back(triangle_op("triu", "below"));
}

}  // namespace pirogue
