// Factorisations of matrices, which a library computes on the host.

#include "ir/gradients/gradients.h"
#include "ir/ops/complex.h"
#include "ir/ops/matrix_batch.h"

namespace pirogue {
namespace {

Types infer_cholesky(const Signature& op) {
  const MatrixBatch x(op);
  return {x.with({x.side(), x.side()})};
}

// As in Paddle it is symmetric, though only one triangle is read.
Terms cholesky_gradient(const Backward& b) {
  const auto lower_of = [&](Term x) { return b.attrs().flag("upper") ? matrix_transpose(x) : x; };
  const Term upper = matrix_transpose(lower_of(b.y()));
  const auto divided = [&](Term x) {
    return matrix_transpose(upper.with("solve_matrices", {x}, {{"triangle", "upper"}}));
  };
  const Term halved = upper.with("matmul", {lower_of(b.dy())}).op("tril") * (1 - identity_like(upper) * 0.5);
  const Term one_sided = divided(divided(halved));
  return {(one_sided + matrix_transpose(one_sided)) * 0.5};
}

Types infer_lu(const Signature& op) {
  const MatrixBatch x(op);
  if (!op.attrs.flag("pivot")) fail("elimination with no pivoting is unsupported");
  return {x.with({x.rows, x.columns}), x.with({x.shorter()}, DType::I32), x.with({}, DType::I32)};
}

Types infer_lu_unpack(const Signature& op) {
  const MatrixBatch x(op);
  require_domain(op, 1, Domain::Index);
  if (!compatible(op.operand(1).shape, x.with({x.shorter()}).shape))
    fail("the pivots {} do not fit {}", to_string(op.operand(1)), to_string(op.operand(0)));
  return {x.with({x.rows, x.rows}), x.with({x.rows, x.shorter()}), x.with({x.shorter(), x.columns})};
}

Types infer_qr(const Signature& op) {
  const MatrixBatch x(op);
  const std::string& mode = op.attrs.string("mode");
  if (mode != "reduced" && mode != "complete" && mode != "r")
    fail("mode must be reduced, complete or r, not '{}'", mode);
  const int64_t inner = mode == "complete" ? x.rows : x.shorter();
  return {x.with({x.rows, inner}), x.with({inner, x.columns})};
}

Types infer_svd(const Signature& op) {
  const MatrixBatch x(op);
  const bool full = op.attrs.flag("full_matrices");
  return {x.with({x.rows, full ? x.rows : x.shorter()}), x.with({x.shorter()}),
          x.with({full ? x.columns : x.shorter(), x.columns})};
}

Types infer_svdvals(const Signature& op) {
  const MatrixBatch x(op);
  return {x.with({x.shorter()})};
}

Terms svdvals_gradient(const Backward& b) {
  const Terms parts = results_of("svd", b.x());
  return {(parts[0] * b.dy().op("unsqueeze", {{"axis", -2}})).with("matmul", {parts[2]})};
}

Types infer_eigh(const Signature& op) {
  const MatrixBatch x(op, 0, true);
  const std::string& triangle = op.attrs.string(op.def->attrs[0].name);
  if (triangle != "L" && triangle != "U") fail("the triangle must be L or U, not '{}'", triangle);
  return {x.with({x.side()}, real_type_of(x.dtype)), x.with({x.side(), x.side()})};
}

Terms eigvalsh_of(const Terms& x, const Signature& op) {
  return results_of("eigh", x[0], {{"UPLO", op.attrs.at("uplo")}});
}

template <bool kHasVectors>
Types infer_eig(const Signature& op) {
  const MatrixBatch x(op, 0, true);
  Types types = {x.with({x.side()}, complex_type_of(x.dtype))};
  if (kHasVectors) types.push_back(x.with({x.side(), x.side()}, types[0].dtype));
  return types;
}

Types infer_matrix_rank(const Signature& op) {
  const MatrixBatch x(op);
  if (op.attrs.flag("hermitian")) x.side();
  Shape shape = x.batch;
  for (int i = 1; i < op.operand_count(); ++i) {
    if (!op.has(i)) continue;
    require_float(op, i);
    shape = broadcast_shapes(shape, op.operand(i).shape);
  }
  return {{DType::I64, shape}};
}

Term matrix_rank_of(const Terms& x, const Signature& op) {
  const Term values = op.attrs.flag("hermitian") ? x[0].op("eigh").op("abs") : x[0].op("svdvals");
  const Term largest = padded(values, values.rank() - 1, 0, 1).reduced("max", {-1});
  const auto given = [&](size_t place) {
    return x[place].cast(values.dtype()).op("unsqueeze", {{"axis", -1}});
  };
  const Term usual = largest * (static_cast<double>(std::max(x[0].shape().back(), x[0].shape().rbegin()[1])) *
                                (x[0].dtype() == DType::F64 ? 0x1p-52 : 0x1p-23));
  Term limit;
  if (x.size() == 3) {
    limit = given(1).with("maximum",
                          {x[2] ? given(2) * largest : where(equal(given(1), values.scalar(0)), usual)});
  } else {
    limit = op.attrs.flag("use_default_tol") ? usual
            : x.size() == 2                  ? given(1)
                                             : values.scalar(op.attrs.number("tol"));
  }
  return less(limit, values).op("sum", {{"axis", -1}}).expanded(op.result().shape);
}

OpDef& add_factorization(OpDefs& ops, const char* name, const char* summary, std::vector<AttrDef> attrs,
                         Types (*infer)(const Signature&), Strings examples) {
  return ops.emplace_back(OpDef{.name = name,
                                .summary = summary,
                                .operands = {"x"},
                                .attrs = std::move(attrs),
                                .traits = kRunsOnHost | kMayTakeLong,
                                .infer = infer,
                                .rule = matrix_batch_rule,
                                .examples = std::move(examples)});
}

void declare_ranks(OpDefs& ops) {
  const AttrDef usual = {"use_default_tol", AttrKind::Bool, true},
                hermitian = {"hermitian", AttrKind::Bool, false};
  const auto add = [&](const char* name, const char* summary, Strings operands, std::vector<AttrDef> attrs,
                       Strings examples) {
    ops.push_back({.name = name,
                   .summary = summary,
                   .operands = std::move(operands),
                   .attrs = std::move(attrs),
                   .infer = infer_matrix_rank,
                   .expand = by_formula<matrix_rank_of>,
                   .examples = std::move(examples)});
  };
  add("matrix_rank",
      "How many singular values are above `tol`, or by default above the rounding of the largest.", {"x"},
      {{"tol", AttrKind::Float, 0.0}, usual, hermitian},
      {"f32[$a, $b, $c] in -2..2",
       "f32[$a, 3, 3] in -2..2 {tol = 1.137, use_default_tol = false, hermitian = true}"});
  add("matrix_rank_tol", "The same, with a tolerance for each matrix.", {"x", "tol"}, {usual, hermitian},
      {"f32[$a, 3, 4] in -2..2, f32[$a] in 1..3 {use_default_tol = false}"});
  add("matrix_rank_atol_rtol", "How many are above both `atol` and `rtol` times the largest.",
      {"x", "atol", "rtol?"}, {hermitian}, {"f32[$a, 3, 4] in -2..2, f32[$a] in 1..3, f32[$a] in 0..1"});
}

}  // namespace

void declare_factorizations_ops(OpDefs& ops) {
  const char *const any = "f32[$a, $b, $c] in -2..2", *const square = "f32[$a, $b, $b] in -2..2";
  add_factorization(
      ops, "cholesky",
      "The lower or upper factor of each symmetric matrix, or an error if one is not positive definite.",
      {{"upper", AttrKind::Bool, false}}, infer_cholesky, {"f32[$a, 1, 1] in 1..2"})
      .gradient = cholesky_gradient;
  add_factorization(ops, "lu",
                    "L and U in one matrix; the row, from 1, that each step swapped in; and the first step "
                    "with a zero pivot, or 0.",
                    {{"pivot", AttrKind::Bool, true}}, infer_lu, {any});
  add_factorization(ops, "lu_unpack", "P, L and U from the first two results of `lu`.",
                    {{"unpack_ludata", AttrKind::Bool, true}, {"unpack_pivots", AttrKind::Bool, true}},
                    infer_lu_unpack, {"f32[$a, 3, 2], i32[$a, 2] in 1..4"})
      .operands = {"x", "pivots"};
  add_factorization(
      ops, "qr", "Q and R, by Householder's reflections. With the `mode` complete, Q is square.",
      {{"mode", AttrKind::String, "reduced"}}, infer_qr, {any, R"(f32[4, $a] in -2..2 {mode = "complete"})"});
  add_factorization(ops, "svd",
                    "U, the singular values in falling order, and V transposed. The vectors' signs may "
                    "differ from Paddle's.",
                    {{"full_matrices", AttrKind::Bool, false}}, infer_svd,
                    {any, "f32[$a, $b] in -2..2 {full_matrices = true}"});
  add_factorization(ops, "svdvals", "The singular values alone.", {}, infer_svdvals, {any}).gradient =
      svdvals_gradient;
  add_factorization(ops, "eigh",
                    "The rising eigenvalues, and the eigenvectors as columns, of the Hermitian matrix whose "
                    "L or U triangle is given. The vectors' signs may differ from Paddle's.",
                    {{"UPLO", AttrKind::String, "L"}}, infer_eigh,
                    {square, R"(c64[3, 3] in -2..2 {UPLO = "U"})"});
  ops.push_back({
      .name = "eigvalsh",
      .summary = "As `eigh`.",
      .operands = {"x"},
      .attrs = {{"uplo", AttrKind::String, "L"}, {"is_test", AttrKind::Bool, false}},
      .infer = infer_eigh,
      .expand = by_formula<eigvalsh_of>,
      .examples = {square},
  });
  add_factorization(ops, "eig",
                    "The eigenvalues of any square matrix, and its eigenvectors as columns of length 1. "
                    "Their order and phases may differ from Paddle's.",
                    {}, infer_eig<true>, {square});
  add_factorization(ops, "eigvals", "The eigenvalues alone.", {}, infer_eig<false>, {square});
  declare_ranks(ops);
}

}  // namespace pirogue
