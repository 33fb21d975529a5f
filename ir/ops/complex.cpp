// Complex numbers, and Fourier transforms.

#include "ir/ops/complex.h"

#include <algorithm>
#include <numbers>

#include "ir/ops/formula.h"

namespace pirogue {
namespace {

void require_complex(const Signature& op) {
  require_dense(op);
  require_dtype(op, 0, {DType::C64, DType::C128});
}

void require_parts(const Signature& op) {
  require_dense(op);
  require_dtype(op, 0, {DType::F32, DType::F64});
}

Types infer_as_real(const Signature& op) {
  require_complex(op);
  Shape shape = op.operand(0).shape;
  shape.push_back(2);
  return {{real_type_of(op.operand(0).dtype), shape}};
}

Types infer_as_complex(const Signature& op) {
  require_parts(op);
  const Type& x = op.operand(0);
  if (x.rank() == 0 || !compatible(x.shape.back(), 2))
    fail("the last dim of {} must have 2 elements", to_string(x));
  return {{complex_type_of(x.dtype), without_dim(x.shape, x.rank() - 1)}};
}

// The dims that the operand and the result both have are parallel.
Rule pairing_rule(const Signature& op) {
  Rule rule = Rule::whole(op);
  for (int dim = 0; dim < std::min(op.operand(0).rank(), op.result().rank()); ++dim)
    rule.operands[0][dim] = rule.results[0][dim] = {rule.add_factor(op.result().shape[dim])};
  return rule;
}

Term complex_part(Term x, int part) {
  return x.op("as_real").sliced(x.rank(), part, part + 1).reshaped(x.shape());
}

Term complex_from(Term real, Term imaginary) {
  const Shape shape = broadcast_shapes(real.shape(), imaginary.shape());
  return of_all("stack", {real.expanded(shape), imaginary.expanded(shape)}, {{"axis", -1}}).op("as_complex");
}

Types infer_complex_part(const Signature& op) {
  require_complex(op);
  return {{real_type_of(op.operand(0).dtype), op.operand(0).shape}};
}

template <int kPart>
Term complex_part_of(const Terms& x, const Signature& /*op*/) {
  return complex_part(x[0], kPart);
}

Types infer_complex(const Signature& op) {
  require_parts(op);
  return {{complex_type_of(op.operand(0).dtype), broadcast_floats(op)[0].shape}};
}

Term complex_of(const Terms& x, const Signature& /*op*/) { return complex_from(x[0], x[1]); }

Types infer_conj(const Signature& op) {
  require_dense(op);
  return {op.operand(0)};
}

Term conj_of(const Terms& x, const Signature& /*op*/) {
  if (!is_complex(x[0].dtype())) return x[0].op("assign");
  const Term imaginary = complex_part(x[0], 1);
  // Unlike `scale`, which adds its bias, a product turns the sign of a zero too.
  return complex_from(complex_part(x[0], 0), imaginary.with("multiply", {imaginary.scalar(-1)}));
}

Types infer_angle(const Signature& op) {
  if (is_complex(op.operand(0).dtype)) return infer_complex_part(op);
  return like_first_float(op);
}

Term angle_of(const Terms& x, const Signature& /*op*/) {
  if (is_complex(x[0].dtype())) return complex_part(x[0], 1).with("atan2", {complex_part(x[0], 0)});
  return where(x[0].op("isnan"), x[0], where(less(x[0], x[0].scalar(0)), x[0].scalar(std::numbers::pi)));
}

Ints transformed_dims(const Signature& op) {
  Ints dims;
  for (const int64_t axis : bounded_ints(op, "axes", -kMaxRank)) {
    const int dim = wrap_axis(axis, op.operand(0).rank());
    if (std::ranges::count(dims, dim) > 0) fail("its axes name the dim {} twice", dim);
    if (op.operand(0).shape[dim] == 0)
      fail("the dim {} of {} has nothing to transform", dim, to_string(op.operand(0)));
    dims.push_back(dim);
  }
  if (dims.empty()) fail("it needs an axis");
  const std::string& norm = op.attrs.string("normalization");
  if (norm != "backward" && norm != "forward" && norm != "ortho")
    fail("normalization must be backward, forward or ortho, not '{}'", norm);
  return dims;
}

Types infer_fft(const Signature& op) {
  require_complex(op);
  transformed_dims(op);
  return {{op.operand(0).dtype, op.operand(0).shape}};
}

Rule fft_rule(const Signature& op) {
  Rule rule = Rule::elementwise(op);
  for (const int64_t dim : transformed_dims(op)) rule.factors[dim].kind = FactorKind::Whole;
  return rule;
}

Term transformed(Term x, const Ints& dims, const Signature& op) {
  if (dims.empty()) return x;
  return x.op(
      "fft_c2c",
      {{"axes", dims}, {"normalization", op.attrs.at("normalization")}, {"forward", op.attrs.at("forward")}});
}

Types infer_real_fft(const Signature& op) {
  require_parts(op);
  Shape shape = op.operand(0).shape;
  int64_t& size = shape[transformed_dims(op).back()];
  if (op.attrs.flag("onesided") && size != kDynamic) size = size / 2 + 1;
  return {{complex_type_of(op.operand(0).dtype), shape}};
}

Term real_fft_of(const Terms& x, const Signature& op) {
  Ints dims = transformed_dims(op);
  const auto last = static_cast<int>(dims.back());
  dims.pop_back();
  return transformed(
      transformed(x[0].cast(op.result().dtype), {last}, op).sliced(last, 0, op.result().shape[last]), dims,
      op);
}

Types infer_hermitian_fft(const Signature& op) {
  require_complex(op);
  Shape shape = op.operand(0).shape;
  int64_t& size = shape[transformed_dims(op).back()];
  const int64_t asked = bounded_integer(op, "last_dim_size", 0);
  if (size != kDynamic && (asked == 0 ? size < 2 : size < asked / 2 + 1))
    fail("{} has too few frequencies for the result", to_string(op.operand(0)));
  size = asked > 0 ? asked : scaled_dim(size, 2, -2);
  return {{real_type_of(op.operand(0).dtype), shape}};
}

// The frequencies that are left out mirror the others.
Term hermitian_fft_of(const Terms& x, const Signature& op) {
  Ints dims = transformed_dims(op);
  const auto last = static_cast<int>(dims.back());
  dims.pop_back();
  const int64_t size = op.result().shape[last];
  const Term half = transformed(x[0].sliced(last, 0, size / 2 + 1), dims, op);
  const Term mirrored = half.sliced(last, 1, (size + 1) / 2).op("flip", {{"axis", last}}).op("conj");
  return transformed(of_all("concat", {half, mirrored}, {{"axis", last}}), {last}, op)
      .cast(op.result().dtype);
}

void declare_transforms(OpDefs& ops) {
  const auto with = [](std::initializer_list<AttrDef> more) {
    std::vector<AttrDef> attrs = {{"axes", AttrKind::Ints},
                                  {"normalization", AttrKind::String, "backward"},
                                  {"forward", AttrKind::Bool, true}};
    attrs.insert(attrs.end(), more);
    return attrs;
  };
  ops.push_back({
      .name = "fft_c2c",
      .summary = "The discrete Fourier transform along `axes`, or its inverse. `normalization` names the "
                 "direction that divides by the size; with `ortho` both divide by its root.",
      .operands = {"x"},
      .attrs = with({}),
      .traits = kRunsOnHost,
      .infer = infer_fft,
      .rule = fft_rule,
      .examples = {"c64[$a, $b] {axes = [1]}",
                   R"(c128[$a, 2, $b] {axes = [2, 0], normalization = "ortho", forward = false})",
                   R"(c64[$a, 7] {axes = [1], normalization = "forward"})",
                   "c64[$a, 5] {axes = [1], forward = false}"},
  });
  ops.push_back({
      .name = "fft_r2c",
      .summary = "The same of real numbers. With `onesided` the last of the axes keeps its first n / 2 + 1 "
                 "frequencies.",
      .operands = {"x"},
      .attrs = with({{"onesided", AttrKind::Bool, true}}),
      .infer = infer_real_fft,
      .expand = by_formula<real_fft_of>,
      .examples = {"f32[$a, $b] {axes = [1]}",
                   R"(f64[$a, $b] {axes = [0, 1], normalization = "ortho", forward = false})",
                   "f32[$a, $b] {axes = [1, 0], onesided = false}"},
  });
  ops.push_back({
      .name = "fft_c2r",
      .summary = "The real transform of such a half. The last of the axes gets `last_dim_size` elements, or "
                 "with 0 an even number.",
      .operands = {"x"},
      .attrs = with({{"last_dim_size", AttrKind::Int, 0}}),
      .infer = infer_hermitian_fft,
      .expand = by_formula<hermitian_fft_of>,
      .examples = {"c64[$a, 4] {axes = [1], forward = false}",
                   R"(c128[$a, 3] {axes = [0, 1], normalization = "ortho", last_dim_size = 5})"},
  });
}

}  // namespace

DType real_type_of(DType dtype) {
  return dtype == DType::C64 ? DType::F32 : dtype == DType::C128 ? DType::F64 : dtype;
}

DType complex_type_of(DType dtype) { return real_type_of(dtype) == DType::F64 ? DType::C128 : DType::C64; }

// By the ratio of its parts, whose squares could overflow.
Term modulus_of(Term x) {
  const Term real = complex_part(x, 0).op("abs"), imaginary = complex_part(x, 1).op("abs");
  const Term larger = real.with("maximum", {imaginary}), smaller = real.with("minimum", {imaginary});
  const Term ratio = where(equal(larger, smaller), real.scalar(1), smaller / larger);
  return where(real.op("isinf").with("logical_or", {imaginary.op("isinf")}), real.scalar(INFINITY),
               larger * (ratio * ratio + 1).op("sqrt"));
}

void declare_complex_ops(OpDefs& ops) {
  ops.push_back({
      .name = "as_real",
      .summary = "The real and imaginary parts, as a last dim of 2.",
      .operands = {"x"},
      .infer = infer_as_real,
      .rule = pairing_rule,
      .examples = {"c64[$a, $b]", "c128[$a]"},
  });
  ops.push_back({
      .name = "as_complex",
      .summary = "The reverse of `as_real`.",
      .operands = {"x"},
      .infer = infer_as_complex,
      .rule = pairing_rule,
      .examples = {"f32[$a, $b, 2]"},
  });
  ops.push_back({
      .name = "real",
      .summary = "The real parts.",
      .operands = {"x"},
      .infer = infer_complex_part,
      .expand = by_formula<complex_part_of<0>>,
      .examples = {"c64[$a, $b]"},
  });
  ops.push_back({
      .name = "imag",
      .summary = "The imaginary parts.",
      .operands = {"x"},
      .infer = infer_complex_part,
      .expand = by_formula<complex_part_of<1>>,
      .examples = {"c64[$a, $b]"},
  });
  ops.push_back({
      .name = "complex",
      .summary = "The complex numbers with these parts.",
      .operands = {"real", "imag"},
      .infer = infer_complex,
      .expand = by_formula<complex_of>,
      .examples = {"f32[$a, $b], f32[$b]"},
  });
  ops.push_back({
      .name = "conj",
      .summary = "The complex conjugate.",
      .operands = {"x"},
      .infer = infer_conj,
      .expand = by_formula<conj_of>,
      .examples = {"f32[$a, $b]", "c64[$a, $b]"},
  });
  ops.push_back({
      .name = "angle",
      .summary = "The angle in the complex plane, from -pi to pi.",
      .operands = {"x"},
      .infer = infer_angle,
      .expand = by_formula<angle_of>,
      .examples = {"f32[$a, $b]", "c64[$a, $b] in 1..3"},
  });
  declare_transforms(ops);
}

}  // namespace pirogue
