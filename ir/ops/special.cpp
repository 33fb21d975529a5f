// The rarer functions of one element, which a library computes on the host.

#include <numbers>

#include "ir/gradients/gradients.h"
#include "ir/ops/formula.h"

namespace pirogue {
namespace {

OpDef& add_special(OpDefs& ops, const char* name, const char* summary, const char* example,
                   Terms (*gradient)(const Backward&), Strings operands = {"x"}) {
  return ops.emplace_back(OpDef{.name = name,
                                .summary = summary,
                                .operands = std::move(operands),
                                .traits = kKeepsLod | kRunsOnHost,
                                .infer = broadcast_floats,
                                .rule = Rule::elementwise,
                                .gradient = gradient,
                                .examples = {example}});
}

Types infer_polygamma(const Signature& op) {
  constexpr int64_t kHighest = 170;  // whose factorial f64 still holds
  if (bounded_integer(op, "n", 0) > kHighest) fail("n must be {} at most", kHighest);
  return broadcast_floats(op);
}

// The slope of I1 is I0 - I1 / x, and a half at 0.
Term bessel_slope(Term x, Term first, Term zeroth) {
  return where(equal(x, x.scalar(0)), x.scalar(0.5), zeroth - first / x);
}

Terms gammaincc_gradient(const Backward& b) {
  const Term shape = b.x(0), x = b.x(1), weight = -b.dy();
  // The slope by the shape has no closed form.
  const Term step = shape * 1e-4;
  const auto moved = [&](Term by) {
    return (shape.cast(DType::F64) + by.cast(DType::F64)).with("gammaincc", {x.cast(DType::F64)});
  };
  return {(weight * (moved(-step) - moved(step)).cast(x.dtype()) / (step * 2)).summed_to(shape.shape()),
          (weight * (x.op("log") * (shape - 1) - x - shape.op("lgamma")).op("exp")).summed_to(x.shape())};
}

}  // namespace

void declare_special_ops(OpDefs& ops) {
  const char *const any = "f32[$a, $b]", *const positive = "f32[$a, $b] in 1..4";
  for (const char* name : {"lgamma", "gammaln"})
    add_special(ops, name, "The logarithm of the gamma function's magnitude.", positive,
                PIROGUE_GRADIENT(g * x.op("digamma")));
  add_special(ops, "digamma", "The derivative of `lgamma`.", positive,
              PIROGUE_GRADIENT(g * x.op("polygamma", {{"n", 1}})));
  add_special(ops, "polygamma", "The nth derivative of `digamma`.", "f32[$a, $b] in 1..4 {n = 2}",
              PIROGUE_GRADIENT(g * x.op("polygamma", {{"n", b.attrs().integer("n") + 1}})))
      .attrs = {{"n", AttrKind::Int}};
  ops.back().infer = infer_polygamma;
  add_special(ops, "erfinv", "The inverse of the error function.", "f32[$a, $b] in -1..1",
              PIROGUE_GRADIENT(g * (y * y).op("exp") / (2 * std::numbers::inv_sqrtpi)));
  add_special(ops, "i0", "The modified Bessel function of order 0.", any, PIROGUE_GRADIENT(g * x.op("i1")));
  add_special(ops, "i0e", "i0(x) * exp(-abs(x)).", any,
              PIROGUE_GRADIENT(g * (x.op("i1e") - x.op("sign") * y)));
  add_special(ops, "i1", "The modified Bessel function of order 1.", any,
              PIROGUE_GRADIENT(g * bessel_slope(x, y, x.op("i0"))));
  add_special(ops, "i1e", "i1(x) * exp(-abs(x)).", any,
              PIROGUE_GRADIENT(g * (bessel_slope(x, y, x.op("i0e")) - x.op("sign") * y)));
  add_special(ops, "gammaincc", "The regularised upper incomplete gamma function.",
              "f32[$a, $b] in 1..4, f32[$a, $b] in 1..4", gammaincc_gradient, {"shape", "x"});
  add_special(ops, "nextafter", "The float next to x, in the direction of y.", "f32[$a, $b], f32[$a, $b]",
              PIROGUE_GRADIENT(g.summed_to(x.shape())), {"x", "y"})
      .infer = [](const Signature& op) {
    require_dtype(op, 0, {DType::F32, DType::F64});
    return broadcast_floats(op);
  };
}

}  // namespace pirogue
