// Paddle's less common ops on elements and norms.

#include <algorithm>
#include <cmath>

#include "ir/ops/formula.h"

namespace pirogue {
namespace {

Term lerp_of(const Terms& x, const Signature& /*op*/) { return x[0] + x[2] * (x[1] - x[0]); }

Term heaviside_of(const Terms& x, const Signature& /*op*/) {
  return where(equal(x[0], x[0].scalar(0)), x[1], less(x[0].scalar(0), x[0]).cast(x[0].dtype()));
}

Term copysign_of(const Terms& x, const Signature& /*op*/) {
  // The reciprocal tells the two zeros apart.
  const Term size = x[0].op("abs"), sign = x[1].op("stop_gradient");
  return where(less(sign + sign.op("reciprocal"), sign.scalar(0)), -size, size);
}

Types infer_swiglu(const Signature& op) {
  if (op.has(1)) return like_first_float(op);
  Types types = like_first_float(op);
  int64_t& width = types[0].shape.at(wrap_axis(-1, types[0].rank()));
  if (width != kDynamic && width % 2 != 0) fail("the last dim of {} must be even", to_string(op.operand(0)));
  width = width == kDynamic ? width : width / 2;
  return types;
}

Term swiglu_of(const Terms& x, const Signature& /*op*/) {
  if (x[1]) return x[0].op("silu") * x[1];
  const int last = x[0].rank() - 1;
  const int64_t half = x[0].shape()[last] / 2;
  return x[0].sliced(last, 0, half).op("silu") * x[0].sliced(last, half, 2 * half);
}

Term isclose_of(const Terms& x, const Signature& op) {
  const Term a = x[0].cast(DType::F64), b = x[1].cast(DType::F64), gap = (a - b).op("abs");
  const Term near =
      both(gap.op("isfinite"),
           gap.with("less_equal", {b.op("abs") * op.attrs.number("rtol") + op.attrs.number("atol")}));
  const Term close = near.with("logical_or", {equal(a, b)});
  return op.attrs.flag("equal_nan") ? close.with("logical_or", {both(a.op("isnan"), b.op("isnan"))}) : close;
}

Term allclose_of(const Terms& x, const Signature& op) { return isclose_of(x, op).op("all"); }

Types infer_verdict(const Signature& op) {
  require_dense(op);
  if (op.has(1)) require_same_dtype(op, 0, 1);
  return {{DType::Bool, {}}};
}

Term verdict(Term any, bool value) { return {any.emitter(), any.emitter().scalar(value, DType::Bool)}; }

Term equal_all_of(const Terms& x, const Signature& /*op*/) {
  return x[0].shape() == x[1].shape() ? equal(x[0], x[1]).op("all") : verdict(x[0], false);
}

Term is_empty_of(const Terms& x, const Signature& op) { return verdict(x[0], op.operand(0).size() == 0); }

Types infer_broadcast_tensors(const Signature& op) {
  require_dense(op);
  Shape shape;
  for (const std::optional<Type>& operand : op.operands) shape = broadcast_shapes(shape, operand->shape);
  Types types;
  for (const std::optional<Type>& operand : op.operands) types.push_back({operand->dtype, shape});
  return types;
}

Terms broadcast_tensors_of(Terms x, const Signature& op) {
  for (Term& one : x) one = one.op("assign").expanded(op.result().shape);
  return x;
}

Attrs norm_reduction(const Signature& op) {
  return {{"axis", op.attrs.flag("reduce_all") ? Ints{} : op.attrs.ints("axis")},
          {"keepdim", op.attrs.flag("keep_dim")}};
}

Types infer_frobenius_norm(const Signature& op) {
  require_like_floats(op);
  Signature mean = op;
  mean.def = find_op("mean");
  mean.attrs = norm_reduction(op);
  if (op.attrs.flag("reduce_all")) mean.runtime_attrs.clear();
  return mean.def->infer(mean);
}

// With a gradient of 0 at 0.
Term root_of(Term sum, double degree) {
  const Term is_zero = equal(sum, sum.scalar(0)), rest = where(is_zero, sum.scalar(1), sum);
  return where(is_zero, sum.scalar(0), degree == 2 ? rest.op("sqrt") : rest.op("pow", {{"y", 1 / degree}}));
}

Term frobenius_norm_of(const Terms& x, const Signature& op) {
  return root_of(x[0].widened().op("square").op("sum", norm_reduction(op)), 2).cast(x[0].dtype());
}

Term l1_norm_of(const Terms& x, const Signature& /*op*/) { return x[0].op("abs").op("sum"); }

Term dist_of(const Terms& x, const Signature& op) {
  const Term gaps = x[0] - x[1];
  return gaps.reshaped({element_count(gaps.shape())})
      .op("p_norm", {{"porder", op.attrs.number("p")}, {"axis", 0}});
}

Term within_norm(Term x, Term norm, const Signature& op) {
  const Term most = norm.scalar(op.attrs.number("max_norm"));
  const Term exceeds = less(most, norm), one = norm.scalar(1);
  return (x.widened() * (where(exceeds, most, one) / where(exceeds, norm, one))).cast(x.dtype());
}

Term clip_by_norm_of(const Terms& x, const Signature& op) {
  return within_norm(x[0], root_of(x[0].widened().op("square").op("sum"), 2), op);
}

Term renorm_of(const Terms& x, const Signature& op) {
  const double p = op.attrs.number("p");
  const Term powers = x[0].widened().op("abs").op("pow", {{"y", p}});
  const Ints others =
      without_dim(dims_from(0, x[0].rank()), wrap_axis(op.attrs.integer("axis"), x[0].rank()));
  return within_norm(x[0], root_of(others.empty() ? powers : powers.reduced("sum", others), p), op);
}

Types infer_maxout(const Signature& op) {
  Types types = like_first_float(op);
  require_rank(op, 0, 4);
  int64_t& channels = types[0].shape[axis_of(op)];
  const int64_t groups = bounded_integer(op, "groups", 1);
  if (channels != kDynamic && channels % groups != 0)
    fail("{} channels do not come in groups of {}", channels, groups);
  channels = channels == kDynamic ? channels : channels / groups;
  return types;
}

Term maxout_of(const Terms& x, const Signature& op) {
  Shape shape = op.result().shape;
  shape.insert(shape.begin() + axis_of(op) + 1, op.attrs.integer("groups"));
  return x[0].reshaped(shape).op("max", {{"axis", axis_of(op) + 1}});
}

Types infer_reduce_as(const Signature& op) {
  require_domain(op, 0, Domain::Real);
  const Type &x = op.operand(0), &target = op.operand(1);
  if (!compatible(broadcast_shapes(x.shape, target.shape), x.shape))
    fail("{} does not broadcast to {}", to_string(target), to_string(x));
  return {{x.dtype, target.shape}};
}

Term reduce_as_of(const Terms& x, const Signature& op) {
  return x[0].op("assign").summed_to(op.result().shape).cast(x[0].dtype());
}

Types infer_rrelu(const Signature& op) {
  if (!op.attrs.flag("is_test")) fail("the random slopes of training are unsupported");
  return like_first_float(op);
}

Term rrelu_of(const Terms& x, const Signature& op) {
  return where(less(x[0], x[0].scalar(0)), x[0] * ((op.attrs.number("lower") + op.attrs.number("upper")) / 2),
               x[0]);
}

}  // namespace

void declare_arithmetic_ops(OpDefs& ops) {
  ops.push_back({
      .name = "lerp",
      .summary = "x + weight * (y - x).",
      .operands = {"x", "y", "weight"},
      .infer = broadcast_floats,
      .expand = by_formula<lerp_of>,
      .examples = {"f32[$a, $b], f32[$b], f32[$a, 1]"},
  });
  ops.push_back({
      .name = "heaviside",
      .summary = "1 where x is above 0, y where it is 0, and else 0.",
      .operands = {"x", "y"},
      .infer = broadcast_floats,
      .expand = by_formula<heaviside_of>,
      .examples = {"f32[$a, $b], f32[$b]"},
  });
  ops.push_back({
      .name = "copysign",
      .summary = "The size of x with the sign of y. A NaN counts as positive.",
      .operands = {"x", "y"},
      .infer = broadcast_floats,
      .expand = by_formula<copysign_of>,
      .examples = {"f32[$a, $b], f32[$b]"},
  });
  ops.push_back({
      .name = "swiglu",
      .summary = "silu(x) * y. With no y, the two are the halves of x's last dim.",
      .operands = {"x", "y?"},
      .infer = infer_swiglu,
      .expand = by_formula<swiglu_of>,
      .examples = {"f32[$a, $b], f32[$a, $b]", "f32[$a, 6]"},
  });
  const std::vector<AttrDef> closeness = {
      {"rtol", AttrKind::Float, 1e-5}, {"atol", AttrKind::Float, 1e-8}, {"equal_nan", AttrKind::Bool, false}};
  ops.push_back({
      .name = "isclose",
      .summary = "Where x equals y, or differs by atol + rtol * abs(y) at most.",
      .operands = {"x", "y"},
      .attrs = closeness,
      .attr_operands = {"rtol", "atol"},
      .infer =
          [](const Signature& op) {
            return Types{{DType::Bool, broadcast_floats(op)[0].shape}};
          },
      .expand = by_formula<isclose_of>,
      .examples = {"f32[$a, $b], f32[$a, $b] {rtol = 0.4137, atol = 0.3119}"},
  });
  ops.push_back({
      .name = "allclose",
      .summary = "Whether `isclose` holds everywhere.",
      .operands = {"x", "y"},
      .attrs = closeness,
      .attr_operands = {"rtol", "atol"},
      .infer =
          [](const Signature& op) {
            return Types{{DType::Bool, float_scalar(op)[0].shape}};
          },
      .expand = by_formula<allclose_of>,
      .examples = {"f32[$a], f32[$a] {atol = 2.3119}"},
  });
  ops.push_back({
      .name = "equal_all",
      .summary = "Whether x and y have one shape, and equal elements.",
      .operands = {"x", "y"},
      .infer = infer_verdict,
      .expand = by_formula<equal_all_of>,
      .examples = {"i32[2] in 0..2, i32[2] in 0..2", "i64[$a], i64[$a, 2]"},
  });
  ops.push_back({
      .name = "is_empty",
      .summary = "Whether x has no element.",
      .operands = {"x"},
      .infer = infer_verdict,
      .expand = by_formula<is_empty_of>,
      .examples = {"f32[$a, $b]"},
  });
  ops.push_back({
      .name = "broadcast_tensors",
      .summary = "Each operand, in the shape that all broadcast to.",
      .operands = {"xs*"},
      .infer = infer_broadcast_tensors,
      .expand = by_formula<broadcast_tensors_of>,
      .examples = {"f32[$a, 1], f32[$b], f32[$a, $b]"},
  });
  ops.push_back({
      .name = "frobenius_norm",
      .summary = "The root of the sum of squares over `axis`; with none, or `reduce_all`, over all dims.",
      .operands = {"x"},
      .attrs = {{"axis", AttrKind::Ints, Ints{}},
                {"keep_dim", AttrKind::Bool, false},
                {"reduce_all", AttrKind::Bool, false}},
      .attr_operands = {"axis"},
      .infer = infer_frobenius_norm,
      .expand = by_formula<frobenius_norm_of>,
      .examples = {"f32[$a, $b, $c] {axis = [1, -1], keep_dim = true}",
                   "f32[$a, $b] {axis = [0, 1], reduce_all = true}"},
  });
  ops.push_back({
      .name = "l1_norm",
      .summary = "The sum of the elements' sizes.",
      .operands = {"x"},
      .infer = float_scalar,
      .expand = by_formula<l1_norm_of>,
      .examples = {"f32[$a, $b]"},
  });
  ops.push_back({
      .name = "dist",
      .summary = "The p-norm of all of x - y.",
      .operands = {"x", "y"},
      .attrs = {{"p", AttrKind::Float, 2.0}},
      .infer = float_scalar,
      .expand = by_formula<dist_of>,
      .examples = {"f32[$a, $b], f32[$b]", "f32[$a], f32[$a] {p = 3.0}"},
  });
  ops.push_back({
      .name = "clip_by_norm",
      .summary = "x, scaled down to a norm of `max_norm` if its own is more.",
      .operands = {"x"},
      .attrs = {{"max_norm", AttrKind::Float}},
      .infer = like_first_float,
      .expand = by_formula<clip_by_norm_of>,
      .examples = {"f32[$a, $b] {max_norm = 2.1}"},
  });
  ops.push_back({
      .name = "renorm",
      .summary = "As `clip_by_norm`, by the p-norm of each slice along `axis`.",
      .operands = {"x"},
      .attrs = {{"p", AttrKind::Float}, {"axis", AttrKind::Int}, {"max_norm", AttrKind::Float}},
      .infer = like_first_float,
      .expand = by_formula<renorm_of>,
      .examples = {"f32[$a, $b, 2] {p = 2.0, axis = 1, max_norm = 2.1}"},
  });
  ops.push_back({
      .name = "maxout",
      .summary = "The largest of each `groups` neighbouring channels, which lie along `axis`.",
      .operands = {"x"},
      .attrs = {{"groups", AttrKind::Int}, {"axis", AttrKind::Int, 1}},
      .infer = infer_maxout,
      .expand = by_formula<maxout_of>,
      .examples = {"f32[$a, 6, $b, 2] {groups = 2}", "f32[$a, 2, $b, 6] {groups = 3, axis = 3}"},
  });
  ops.push_back({
      .name = "reduce_as",
      .summary = "x summed to the shape of `target`.",
      .operands = {"x", "target"},
      .infer = infer_reduce_as,
      .expand = by_formula<reduce_as_of>,
      .examples = {"f32[$a, $b, $c], f32[$b, 1]"},
  });
  ops.push_back({
      .name = "rrelu",
      .summary = "x, times the mean of `lower` and `upper` where it is negative. It needs `is_test`.",
      .operands = {"x"},
      .attrs = {{"lower", AttrKind::Float}, {"upper", AttrKind::Float}, {"is_test", AttrKind::Bool, false}},
      .infer = infer_rrelu,
      .expand = by_formula<rrelu_of>,
      .examples = {"f32[$a, $b] {lower = 0.1, upper = 0.4, is_test = true}"},
  });
}

}  // namespace pirogue
