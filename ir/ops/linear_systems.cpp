// Linear systems, inverses and determinants.

#include "ir/gradients/gradients.h"
#include "ir/ops/matrix_batch.h"

namespace pirogue {
namespace {

Types infer_square(const Signature& op) {
  const MatrixBatch x(op);
  return {x.with({x.side(), x.side()})};
}

// Whether the right side of `solve` is one vector, or one for each matrix.
bool solves_for_vectors(const Signature& op) {
  const Shape &x = op.operand(0).shape, &y = op.operand(1).shape;
  return op.def->name == "solve" && (y.size() == 1 || compatible(Shape(x.begin(), x.end() - 1), y));
}

template <int kLeft>
Types infer_system(const Signature& op) {
  const MatrixBatch left(op, kLeft);
  require_same_dtype(op, 0, 1);
  const Shape& right = op.operand(1 - kLeft).shape;
  const int64_t own_dims = solves_for_vectors(op) ? 1 : 2;
  if (std::ssize(right) < own_dims)
    fail("the right side {} has too few dims", to_string(op.operand(1 - kLeft)));
  merge_dims(left.side(), right.end()[-own_dims], "the rows of both sides");
  Shape shape = broadcast_shapes(left.batch, {right.begin(), right.end() - own_dims});
  shape.insert(shape.end(), right.end() - own_dims, right.end());
  return {{left.dtype, shape}};
}

// `triangle` is "upper", "lower", or empty for the whole matrix.
Term solved(Term matrices, Term right, const char* triangle = "") {
  Shape shape = broadcast_shapes({matrices.shape().begin(), matrices.shape().end() - 2},
                                 {right.shape().begin(), right.shape().end() - 2});
  shape.insert(shape.end(), 2, matrices.shape().back());
  matrices = matrices.expanded(shape);
  shape.back() = right.shape().back();
  return matrices.with("solve_matrices", {right.expanded(shape)}, {{"triangle", triangle}});
}

Types infer_solve_matrices(const Signature& op) {
  const std::string& triangle = op.attrs.string("triangle");
  if (!triangle.empty() && triangle != "upper" && triangle != "lower")
    fail("there is no triangle '{}'", triangle);
  if (!compatible(MatrixBatch(op, 0).batch, MatrixBatch(op, 1).batch)) fail("both sides must have one batch");
  return infer_system<0>(op);
}

Terms solve_gradient(const Backward& b) {
  const std::string& triangle = b.attrs().string("triangle");
  const Term by_right = solved(matrix_transpose(b.x()), b.dy(),
                               triangle.empty()      ? ""
                               : triangle == "upper" ? "lower"
                                                     : "upper");
  const Term by_left = -by_right.with("matmul", {b.y()}, {{"transpose_y", true}});
  return {triangle.empty() ? by_left : by_left.op(triangle == "upper" ? "triu" : "tril"), by_right};
}

Term solve_of(const Terms& x, const Signature& op) {
  return solved(x[0], solves_for_vectors(op) ? x[1].op("unsqueeze", {{"axis", -1}}) : x[1])
      .reshaped(op.result().shape);
}

Term inverse_of(const Terms& x, const Signature& /*op*/) { return solved(x[0], identity_like(x[0])); }

Term triangular_solve_of(const Terms& x, const Signature& op) {
  Term matrices = op.attrs.flag("transpose") ? matrix_transpose(x[0]) : x[0];
  if (op.attrs.flag("unitriangular"))
    matrices = where(identity_like(matrices).cast(DType::Bool), matrices.scalar(1), matrices);
  return solved(matrices, x[1], op.attrs.flag("upper") != op.attrs.flag("transpose") ? "upper" : "lower");
}

Term cholesky_solve_of(const Terms& x, const Signature& op) {
  const Term lower = op.attrs.flag("upper") ? matrix_transpose(x[1]) : x[1];
  return solved(matrix_transpose(lower), solved(lower, x[0], "lower"), "upper");
}

Term matrix_power_of(const Terms& x, const Signature& op) {
  Term power, square = op.attrs.integer("n") < 0 ? inverse_of(x, op) : x[0].op("assign");
  for (int64_t left = std::abs(op.attrs.integer("n")); left > 0; left /= 2) {
    if (left % 2 == 1) power = power ? power.with("matmul", {square}) : square;
    if (left > 1) square = square.with("matmul", {square});
  }
  return power ? power : identity_like(x[0]);
}

// The diagonal of U, and -1 for each of its rows that was swapped with another.
Terms pivots_of(Term x) {
  const Terms factored = results_of("lu", x);
  const Term stays = equal(factored[1] - 1, factored[1].counting(x.shape().back()));
  return {factored[0].op("diagonal", {{"axis1", -2}, {"axis2", -1}}),
          where(stays, x.scalar(1), x.scalar(-1))};
}

Types infer_det(const Signature& op) {
  const MatrixBatch x(op);
  x.side();
  return {x.with({})};
}

Term det_of(const Terms& x, const Signature& op) {
  const Terms pivots = pivots_of(x[0].cast(DType::F64));
  return (pivots[0] * pivots[1]).op("prod", {{"axis", -1}}).cast(op.result().dtype);
}

Term times_inverse(Term factors, Term matrices) {
  return factors.op("unsqueeze", {{"axis", Ints{-1, -1}}}) * matrix_transpose(matrices).op("inverse");
}

Types infer_slogdet(const Signature& op) {
  Types types = infer_det(op);
  types[0].shape.insert(types[0].shape.begin(), 2);
  return types;
}

Term slogdet_of(const Terms& x, const Signature& op) {
  const Terms pivots = pivots_of(x[0].cast(DType::F64));
  return of_all("stack", {(pivots[0].op("sign") * pivots[1]).op("prod", {{"axis", -1}}),
                          pivots[0].op("abs").op("log").op("sum", {{"axis", -1}})})
      .cast(op.result().dtype);
}

Types infer_lstsq(const Signature& op) {
  const MatrixBatch x(op, 0), y(op, 1);
  require_same_dtype(op, 0, 1);
  if (!compatible(x.batch, y.batch)) fail("both sides must have one batch");
  merge_dims(x.rows, y.rows, "the rows of both sides");
  const bool has_residuals = x.rows > x.columns && op.attrs.string("driver") != "gelsy";
  const Type residuals = x.shorter() == kDynamic ? x.with({kDynamic})
                         : has_residuals         ? x.with({y.columns})
                                                 : Type{x.dtype, {0}};
  return {x.with({x.columns, y.columns}), residuals, x.with({}, DType::I32), x.with({x.shorter()})};
}

Terms lstsq_of(const Terms& x, const Signature& op) {
  const Terms parts = results_of("svd", x[0]);
  const double epsilon = x[0].dtype() == DType::F64 ? 0x1p-52 : 0x1p-23, given = op.attrs.number("rcond");
  const Term values = parts[1], largest = padded(values, values.rank() - 1, 0, 1).reduced("max", {-1});
  const Term counts = less(largest * (op.attrs.string("driver") == "gels" ? 0
                                      : given < 0                         ? epsilon
                                                                          : given),
                           values);
  const Term rotated = parts[0].with("matmul", {x[1]}, {{"transpose_x", true}});
  const Term solution = parts[2].with(
      "matmul", {rotated * where(counts, values.op("reciprocal")).op("unsqueeze", {{"axis", -1}})},
      {{"transpose_x", true}});
  const Term residuals =
      op.result(1).size() == 0
          ? x[0].zeros(op.result(1).shape)
          : (x[0].with("matmul", {solution}) - x[1]).op("square").op("sum", {{"axis", -2}});
  return {solution, residuals, counts.op("sum", {{"axis", -1}}).cast(DType::I32), values};
}

}  // namespace

void declare_linear_systems_ops(OpDefs& ops) {
  const char* const regular = "f32[$a, 1, 1] in 1..2";
  const char* const system = "f32[$a, 1, 1] in 1..2, f32[$a, 1, $b]";
  ops.push_back({
      .name = "solve_matrices",
      .summary = "The z for which matmul(x, z) is y, with no broadcasting; an error if x is singular. With a "
                 "`triangle`, upper or lower, it reads only that of x, and divides by whatever the diagonal "
                 "holds. Not a Paddle op.",
      .operands = {"x", "y"},
      .attrs = {{"triangle", AttrKind::String, ""}},
      .traits = kRunsOnHost | kMayTakeLong,
      .infer = infer_solve_matrices,
      .rule = matrix_batch_rule,
      .gradient = solve_gradient,
      .examples = {system, R"(f32[$a, 2, 2] in 2..3, f32[$a, 2, $b] {triangle = "upper"})"},
  });
  ops.push_back({
      .name = "solve",
      .summary = "The z for which matmul(x, z) is y, or an error if x is singular. The matrices are the last "
                 "two dims.",
      .operands = {"x", "y"},
      .infer = infer_system<0>,
      .expand = by_formula<solve_of>,
      .examples = {"f32[$a, 1, 1] in 1..2, f32[1, $b]"},
  });
  ops.push_back({
      .name = "inverse",
      .summary = "The inverse of each matrix, or an error if there is none.",
      .operands = {"x"},
      .infer = infer_square,
      .expand = by_formula<inverse_of>,
      .examples = {regular},
  });
  ops.push_back({
      .name = "triangular_solve",
      .summary =
          "As `solve`, with one triangle of x, which may be transposed, and have ones for its diagonal.",
      .operands = {"x", "y"},
      .attrs = {{"upper", AttrKind::Bool, true},
                {"transpose", AttrKind::Bool, false},
                {"unitriangular", AttrKind::Bool, false}},
      .infer = infer_system<0>,
      .expand = by_formula<triangular_solve_of>,
      .examples = {"f32[3, 3] in 2..3, f32[$a, 3, $b]",
                   "f32[$a, 2, 2] in 2..3, f32[$a, 2, $b] {upper = false, transpose = true}",
                   "f32[3, 3] in -1..1, f32[3, $b] {upper = false, unitriangular = true}"},
  });
  ops.push_back({
      .name = "cholesky_solve",
      .summary = "Solves for the right side x, given the `cholesky` factor of the matrix.",
      .operands = {"x", "factor"},
      .attrs = {{"upper", AttrKind::Bool, false}},
      .infer = infer_system<1>,
      .expand = by_formula<cholesky_solve_of>,
      .examples = {"f32[$a, 3, $b], f32[3, 3] in 2..3", "f32[2, $b], f32[2, 2] in 2..3 {upper = true}"},
  });
  ops.push_back({
      .name = "lstsq",
      .summary = "The least-squares solution of least norm; its squared residuals, if x is tall and the "
                 "`driver` is not gelsy; x's rank; and its singular values. Those up to `rcond` times the "
                 "largest count as zero.",
      .operands = {"x", "y"},
      .attrs = {{"rcond", AttrKind::Float, 0.0}, {"driver", AttrKind::String, "gels"}},
      .attr_operands = {"rcond"},
      .traits = kGuessesRank,
      .infer = infer_lstsq,
      .expand = by_formula<lstsq_of>,
      .examples = {R"(f32[$a, 4, 1] in 1..2, f32[$a, 4, $b] {rcond = 0.001, driver = "gelsd"})"},
  });
  ops.push_back({
      .name = "det",
      .summary = "The determinant of each matrix. That of a singular one has no gradient.",
      .operands = {"x"},
      .traits = kExpandsAfterGradient,
      .infer = infer_det,
      .expand = by_formula<det_of>,
      .gradient = PIROGUE_GRADIENT(times_inverse(g * y, x)),
      .examples = {regular},
  });
  ops.push_back({
      .name = "slogdet",
      .summary = "The determinants' signs, and then along dim 0 the logarithms of their magnitudes.",
      .operands = {"x"},
      .traits = kExpandsAfterGradient,
      .infer = infer_slogdet,
      .expand = by_formula<slogdet_of>,
      .gradient = PIROGUE_GRADIENT(times_inverse(g.sliced(0, 1, 2).reshaped(without_dim(g.shape(), 0)), x)),
      .examples = {regular},
  });
  ops.push_back({
      .name = "matrix_power",
      .summary = "The product of n copies of x, or of its inverse if n is negative.",
      .operands = {"x"},
      .attrs = {{"n", AttrKind::Int}},
      .infer = infer_square,
      .expand = by_formula<matrix_power_of>,
      .examples = {"f32[$a, $b, $b] in -1..1 {n = 3}", "f32[$a, $a] {n = 0}"},
  });
}

}  // namespace pirogue
