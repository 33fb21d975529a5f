// Diagonals and products that are written with other ops.

#include <algorithm>
#include <cmath>

#include "ir/ops/formula.h"

namespace pirogue {
namespace {

struct Plane {
  Plane(const Signature& op, const char* first, const char* second, int rank)
      : rows(wrap_axis(op.attrs.integer(first), rank)), columns(wrap_axis(op.attrs.integer(second), rank)) {
    if (rows == columns) fail("its two dims must differ");
  }

  // The other dims, and then these two.
  Ints order(int rank) const {
    Ints dims = dims_from(0, rank);
    std::erase_if(dims, [&](int64_t dim) { return dim == rows || dim == columns; });
    dims.insert(dims.end(), {rows, columns});
    return dims;
  }

  int rows;
  int columns;
};

int64_t diagonal_length(int64_t rows, int64_t columns, int64_t offset) {
  if (rows == kDynamic || columns == kDynamic) return kDynamic;
  return std::max<int64_t>(
      std::min(rows + std::min<int64_t>(offset, 0), columns - std::max<int64_t>(offset, 0)), 0);
}

int64_t offset_of(const Signature& op) { return bounded_integer(op, "offset", -(int64_t{1} << 30)); }

Types infer_diagonal(const Signature& op) {
  require_domain(op, 0, Domain::Real);
  const Type& x = op.operand(0);
  const Plane plane(op, "axis1", "axis2", x.rank());
  Shape shape = without_dim(without_dim(x.shape, std::max(plane.rows, plane.columns)),
                            std::min(plane.rows, plane.columns));
  if (op.def->name != "trace")
    shape.push_back(diagonal_length(x.shape[plane.rows], x.shape[plane.columns], offset_of(op)));
  return {{x.dtype, shape}};
}

// Of the last two dims.
Term diagonal_at(Term x, int64_t offset) {
  Shape flat = x.shape();
  const int64_t columns = flat.back(), length = diagonal_length(flat.rbegin()[1], columns, offset);
  flat.pop_back();
  if (length == 0) flat.back() = 0;
  if (length == 0) return x.zeros(flat);
  flat.back() *= columns;
  const int64_t first = offset >= 0 ? offset : -offset * columns;
  return x.reshaped(flat).op("strided_slice", {{"axes", x.rank() - 2},
                                               {"starts", first},
                                               {"ends", first + (length - 1) * (columns + 1) + 1},
                                               {"strides", columns + 1}});
}

Term diagonal_of(const Terms& x, const Signature& op) {
  return diagonal_at(x[0].transposed(Plane(op, "axis1", "axis2", x[0].rank()).order(x[0].rank())),
                     offset_of(op));
}

Term trace_of(const Terms& x, const Signature& op) {
  return diagonal_of(x, op).op("sum", {{"axis", -1}}).cast(x[0].dtype());
}

// The last dim becomes two.
Term on_diagonal(Term x, int64_t offset, double elsewhere) {
  const Term row = padded(x, x.rank() - 1, std::max<int64_t>(offset, 0), std::max<int64_t>(-offset, 0));
  const Term integer(x.emitter(), x.emitter().scalar(offset, DType::I64));
  const int64_t size = row.shape().back();
  return where(equal(integer.counting(size, 0, 2) + integer, integer.counting(size, 1, 2)),
               row.op("unsqueeze", {{"axis", -2}}), x.scalar(elsewhere));
}

Types infer_diag(const Signature& op) {
  require_domain(op, 0, Domain::Real);
  const Type& x = op.operand(0);
  if (x.rank() > 2) fail("it takes a vector or a matrix, not {}", to_string(x));
  if (x.rank() == 2) return {{x.dtype, {diagonal_length(x.shape[0], x.shape[1], offset_of(op))}}};
  return {{x.dtype, Shape(2, scaled_dim(x.rank() == 0 ? 1 : x.shape[0], 1, std::abs(offset_of(op))))}};
}

Term diag_of(const Terms& x, const Signature& op) {
  return x[0].rank() == 2 ? diagonal_at(x[0], offset_of(op))
                          : on_diagonal(x[0].reshaped({op.operand(0).size()}), offset_of(op),
                                        op.attrs.number("padding_value"));
}

Types infer_diag_embed(const Signature& op) {
  require_domain(op, 0, Domain::Real);
  const Type& x = op.operand(0);
  const int last = wrap_axis(-1, x.rank());
  const Ints order = Plane(op, "dim1", "dim2", x.rank() + 1).order(x.rank() + 1);
  Shape shape(order.size(), scaled_dim(x.shape[last], 1, std::abs(offset_of(op))));
  for (int dim = 0; dim < last; ++dim) shape[order[dim]] = x.shape[dim];
  return {{x.dtype, shape}};
}

Term diag_embed_of(const Terms& x, const Signature& op) {
  const Ints order = Plane(op, "dim1", "dim2", x[0].rank() + 1).order(x[0].rank() + 1);
  Ints back(order.size());
  for (int dim = 0; dim < std::ssize(order); ++dim) back[order[dim]] = dim;
  return on_diagonal(x[0], offset_of(op), 0).transposed(back);
}

Types infer_mv(const Signature& op) {
  require_like_floats(op);
  require_rank(op, 0, 2);
  require_rank(op, 1, 1);
  merge_dims(op.operand(0).shape[1], op.operand(1).shape[0], "the dims to sum over");
  return {{op.operand(0).dtype, {op.operand(0).shape[0]}}};
}

Types infer_multi_dot(const Signature& op) {
  require_like_floats(op);
  Shape shape = op.operand(0).shape;
  for (int i = 0; i < op.operand_count(); ++i) {
    const Shape& own = op.operand(i).shape;
    if (own.size() != 1 || (i > 0 && i + 1 < op.operand_count())) require_rank(op, i, 2);
    if (i == 0) continue;
    merge_dims(shape.back(), own[0], "the dims to sum over");
    shape.pop_back();
    shape.insert(shape.end(), own.begin() + 1, own.end());
  }
  return {{op.operand(0).dtype, shape}};
}

Term chain_product_of(const Terms& x, const Signature& /*op*/) {
  Term product = x[0].op("assign");
  for (size_t i = 1; i < x.size(); ++i) product = product.with("matmul", {x[i]});
  return product;
}

Types infer_baddbmm(const Signature& op) {
  require_like_floats(op);
  for (const int operand : {1, 2}) require_rank(op, operand, 3);
  const Shape &x = op.operand(1).shape, &y = op.operand(2).shape;
  merge_dims(x[2], y[1], "the dims to sum over");
  const Shape shape = {merge_dims(x[0], y[0], "the batch sizes"), x[1], y[2]};
  if (!compatible(broadcast_shapes(shape, op.operand(0).shape), shape))
    fail("the input {} does not broadcast to {}", to_string(op.operand(0)), shape_string(shape));
  return {{op.operand(0).dtype, shape}};
}

Term baddbmm_of(const Terms& x, const Signature& op) {
  const Term product = x[1].with("matmul", {x[2]}) * op.attrs.number("alpha");
  return op.attrs.number("beta") == 0 ? product : product + x[0] * op.attrs.number("beta");
}

Types infer_bilinear(const Signature& op) {
  require_like_floats(op);
  for (const int operand : {0, 1, 2}) require_rank(op, operand, operand == 2 ? 3 : 2);
  const Shape& weight = op.operand(2).shape;
  for (const int side : {0, 1})
    merge_dims(op.operand(side).shape[1], weight[side + 1], "the dims to sum over");
  if (op.has(3) && weight[0] != kDynamic) require_count(op, 3, weight[0], "bias");
  return {{op.operand(0).dtype,
           {merge_dims(op.operand(0).shape[0], op.operand(1).shape[0], "the batch sizes"), weight[0]}}};
}

Term bilinear_of(const Terms& x, const Signature& op) {
  const Term product = of_all("einsum", {x[0], x[2], x[1]}, {{"equation", "bi,oij,bj->bo"}});
  return x[3] ? product + x[3].reshaped({op.result().shape[1]}) : product;
}

Shape with_rank(Shape shape, size_t rank) {
  shape.insert(shape.begin(), rank - std::min(rank, shape.size()), 1);
  return shape;
}

Types infer_kron(const Signature& op) {
  require_domain(op, 0, Domain::Real);
  require_same_dtype(op, 0, 1);
  Shape shape = with_rank(op.operand(0).shape, op.operand(1).shape.size());
  std::ranges::transform(shape, with_rank(op.operand(1).shape, shape.size()), shape.begin(),
                         [](int64_t a, int64_t b) { return scaled_dim(a, b); });
  return {{op.operand(0).dtype, shape}};
}

Term kron_of(const Terms& x, const Signature& op) {
  const Shape& shape = op.result().shape;
  Shape spread[2];
  for (const int side : {0, 1}) {
    for (const int64_t size : with_rank(x[side].shape(), shape.size()))
      spread[side].insert(spread[side].end(), {side == 0 ? size : 1, side == 0 ? 1 : size});
  }
  return (x[0].reshaped(spread[0]) * x[1].reshaped(spread[1])).reshaped(shape);
}

Term cross_of(const Terms& x, const Signature& op) {
  constexpr int64_t kFirstOfThree = 9;
  const Shape& shape = op.result().shape;
  const int64_t axis = op.attrs.integer("axis") == kFirstOfThree
                           ? std::ranges::find(shape, 3) - shape.begin()
                           : wrap_axis(op.attrs.integer("axis"), op.result().rank());
  if (axis == op.result().rank() || shape[axis] != 3)
    fail("{} has no such dim of size 3", to_string(op.result()));
  const auto turned = [&](Term v, int64_t by) {
    return v.expanded(shape).op("roll", {{"shifts", -by}, {"axis", axis}});
  };
  return turned(x[0], 1) * turned(x[1], 2) - turned(x[0], 2) * turned(x[1], 1);
}

}  // namespace

void declare_matrices_ops(OpDefs& ops) {
  const AttrDef offset = {"offset", AttrKind::Int, 0};
  const std::vector<AttrDef> plane = {offset, {"axis1", AttrKind::Int, 0}, {"axis2", AttrKind::Int, 1}};
  ops.push_back({
      .name = "diagonal",
      .summary = "The elements whose index along `axis2` is `offset` more than along `axis1`, as a last dim.",
      .operands = {"x"},
      .attrs = plane,
      .infer = infer_diagonal,
      .expand = by_formula<diagonal_of>,
      .examples = {"f32[$a, $b]", "i64[3, $a, 4] {offset = -1, axis1 = 2, axis2 = 0}"},
  });
  ops.push_back({
      .name = "trace",
      .summary = "The sum of that diagonal.",
      .operands = {"x"},
      .attrs = plane,
      .infer = infer_diagonal,
      .expand = by_formula<trace_of>,
      .examples = {"f32[$a, $b]", "f32[$a, 3, 4] {offset = 1, axis1 = 1, axis2 = -1}"},
  });
  ops.push_back({
      .name = "diag",
      .summary = "The diagonal of a matrix; or for a vector, the matrix that has it so, and `padding_value` "
                 "elsewhere.",
      .operands = {"x"},
      .attrs = {offset, {"padding_value", AttrKind::Float, 0.0}},
      .infer = infer_diag,
      .expand = by_formula<diag_of>,
      .examples = {"f32[$a] {offset = -1, padding_value = 0.5}", "f32[$a] {offset = 2}",
                   "i64[$a, 4] {offset = 1}"},
  });
  ops.push_back({
      .name = "diag_embed",
      .summary = "Matrices in `dim1` and `dim2`, of which x's last dim gives a diagonal.",
      .operands = {"x"},
      .attrs = {offset, {"dim1", AttrKind::Int, -2}, {"dim2", AttrKind::Int, -1}},
      .infer = infer_diag_embed,
      .expand = by_formula<diag_embed_of>,
      .examples = {"f32[$a, $b]", "f32[$a, $b] {offset = 1, dim1 = 2, dim2 = 0}"},
  });
  ops.push_back({
      .name = "mv",
      .summary = "A matrix times a vector.",
      .operands = {"x", "vec"},
      .infer = infer_mv,
      .expand = by_formula<chain_product_of>,
      .examples = {"f32[$a, $b], f32[$b]"},
  });
  ops.push_back({
      .name = "multi_dot",
      .summary = "The product of matrices, from the left. The first and the last may be vectors.",
      .operands = {"xs*"},
      .infer = infer_multi_dot,
      .expand = by_formula<chain_product_of>,
      .examples = {"f32[$a, $b], f32[$b, $c], f32[$c, $d]", "f32[$a], f32[$a, $b]"},
  });
  ops.push_back({
      .name = "baddbmm",
      .summary = "beta * input + alpha * bmm(x, y).",
      .operands = {"input", "x", "y"},
      .attrs = {{"beta", AttrKind::Float, 1.0}, {"alpha", AttrKind::Float, 1.0}},
      .infer = infer_baddbmm,
      .expand = by_formula<baddbmm_of>,
      .examples = {"f32[$n, $a, $b], f32[$n, $a, $k], f32[$n, $k, $b] {beta = 0.5, alpha = 2.0}"},
  });
  ops.push_back({
      .name = "bilinear",
      .summary = "x' weight[o] y + bias[o], for each row of x and y.",
      .operands = {"x", "y", "weight", "bias?"},
      .infer = infer_bilinear,
      .expand = by_formula<bilinear_of>,
      .examples = {"f32[$n, $a], f32[$n, $b], f32[$o, $a, $b], f32[1, $o]"},
  });
  ops.push_back({
      .name = "kron",
      .summary = "The Kronecker product, of up to six dims.",
      .operands = {"x", "y"},
      .infer = infer_kron,
      .expand = by_formula<kron_of>,
      .examples = {"f32[$a, 2], f32[3, $b]", "i64[2, $a], i64[$b]"},
  });
  ops.push_back({
      .name = "cross",
      .summary = "The cross product along `axis`; 9 stands for the first dim of size 3.",
      .operands = {"x", "y"},
      .attrs = {{"axis", AttrKind::Int, 9}},
      .infer = broadcast_floats,
      .expand = by_formula<cross_of>,
      .examples = {"f32[3, $a], f32[3, $a]", "f32[$a, 3], f32[$a, 3] {axis = -1}"},
  });
}

}  // namespace pirogue
