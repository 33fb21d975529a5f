// Elementwise ops on one operand.

#include <cmath>
#include <numbers>

#include "ir/gradients/gradients.h"
#include "ir/ops/complex.h"
#include "ir/ops/support.h"

namespace pirogue {
namespace {

template <Domain kDomain>
Types infer_same(const Signature& op) {
  require_domain(op, 0, kDomain);
  return {op.operand(0)};
}

template <Domain kDomain>
Types infer_test(const Signature& op) {
  require_domain(op, 0, kDomain);
  return {{DType::Bool, op.operand(0).shape}};
}

// A function of real numbers gives f32 for integers.
Types infer_function(const Signature& op) {
  require_domain(op, 0, Domain::Real);
  const Type& x = op.operand(0);
  return {{is_float(x.dtype) ? x.dtype : DType::F32, x.shape}};
}

Values expand_function(Emitter& emitter, const Signature& op, const Values& operands) {
  if (is_float(op.operand(0).dtype)) return {};
  return {emitter.emit(op.def->name, {cast_to(emitter, operands[0], DType::F32)}, op.attrs)};
}

Values expand_rounding(Emitter& /*emitter*/, const Signature& op, const Values& operands) {
  return is_float(op.operand(0).dtype) ? Values{} : operands;
}

Types infer_abs(const Signature& op) {
  require_dense(op);
  return {{real_type_of(op.operand(0).dtype), op.operand(0).shape}};
}

Values expand_abs(Emitter& emitter, const Signature& op, const Values& operands) {
  return is_complex(op.operand(0).dtype) ? Values{modulus_of({emitter, operands[0]}).id()} : Values{};
}

Types infer_clip(const Signature& op) {
  if (op.runtime_attrs.empty() && op.attrs.number("min") > op.attrs.number("max")) {
    fail("min {} is above max {}", op.attrs.number("min"), op.attrs.number("max"));
  }
  return infer_same<Domain::Real>(op);
}

Rule scale_rule(const Signature& op) {
  Rule rule = Rule::elementwise(op);
  const Attribute& bias = op.attrs.at("bias");
  const bool unbiased =
      !op.is_runtime("bias") && bias.get_if<Floats>() == nullptr && op.attrs.number("bias") == 0;
  if (!unbiased) return rule;
  mark_as_multiplying(rule, op, {0});
  const bool is_known = !op.is_runtime("scale") && op.attrs.at("scale").get_if<Floats>() == nullptr;
  if (is_known && std::fabs(op.attrs.number("scale")) <= 1) rule.amplifies = false;
  return rule;
}

Types infer_cast(const Signature& op) {
  require_dense(op);
  return {{op.attrs.dtype("dtype"), op.operand(0).shape}};
}

Values expand_cast(Emitter& /*emitter*/, const Signature& op, const Values& operands) {
  return op.attrs.dtype("dtype") == op.operand(0).dtype ? Values{operands[0]} : Values{};
}

Types infer_dropout(const Signature& op) {
  const std::string& mode = op.attrs.string("mode");
  if (mode != "downgrade_in_infer" && mode != "upscale_in_train") {
    fail("the mode '{}' is neither downgrade_in_infer nor upscale_in_train", mode);
  }
  const double p = op.is_runtime("p") ? 0 : op.attrs.number("p");
  if (!(p >= 0 && p <= 1)) fail("p must lie between 0 and 1, but is {}", p);
  if (!op.attrs.flag("is_test") && op.is_runtime("p")) fail("in training, p must be constant");
  return infer_same<Domain::Float>(op);
}

Rule dropout_rule(const Signature& op) {
  Rule rule = Rule::elementwise(op);
  if (op.has(1)) rule.operands[1] = TensorFactors(op.operand(1).rank());
  return rule;
}

Values expand_dropout(Emitter& emitter, const Signature& op, const Values& operands) {
  if (!op.attrs.flag("is_test") && op.attrs.number("p") != 0) return {};  // see `draw_dropout`
  if (op.attrs.string("mode") == "upscale_in_train") return {operands[0]};
  return {emitter.emit("scale", {operands[0]}, {{"scale", 1 - op.attrs.number("p")}})};
}

Values expand_increment(Emitter& emitter, const Signature& op, const Values& operands) {
  return {emitter.emit("scale", {operands[0]}, {{"bias", op.attrs.at("value")}})};
}

Term where_between(Term x, double low, double high, Term g) {
  return where_positive(x - low, where_positive(high - x, g));
}

Term at_most_zero(Term x) { return x.with("minimum", {x.scalar(0)}); }

// g where x is positive, and g * slope elsewhere.
Term by_sign(Term x, Term g, Term slope) {
  const Term passed = where_positive(x, g);
  return passed + (g - passed) * slope;
}

// At 0 it is g, as in Paddle.
Term leaky_gradient(Term x, Term g, double slope) {
  const Term leaked = where_positive(-x, g);
  return g - leaked + leaked * slope;
}

Term swish_slope(Term x) {
  const Term gate = x.op("sigmoid");
  return gate * (x * (1 - gate) + 1);
}

Term mish_slope(Term x, double threshold) {
  const Term gate = x.op("softplus", {{"threshold", threshold}}).op("tanh");
  return gate + x * (1 - gate * gate) * x.op("sigmoid");
}

Term gelu_slope(Term x, bool approximate) {
  constexpr double kPeak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;  // of the normal density
  if (!approximate)
    return ((x / std::numbers::sqrt2).op("erf") + 1) * 0.5 + x * (x * x * -0.5).op("exp") * kPeak;
  // gelu is x * sigmoid(u), for u = 4 * kPeak * (x + kCubic * x^3).
  constexpr double kCubic = 0.044715;
  const auto polynomial = [&](double cubic) {
    return x * x.op("square").op("scale", {{"scale", 4 * kPeak * cubic}, {"bias", 4 * kPeak}});
  };
  const Term gate = polynomial(kCubic).op("sigmoid");
  return gate * ((1 - gate) * polynomial(3 * kCubic) + 1);
}

Terms power_gradient(const Backward& b) {
  const double power = b.attrs().number("y");
  return {power == 0 ? Term() : b.dy() * b.x().op("pow", {{"y", power - 1}}) * power};
}

Types infer_scale(const Signature& op) {
  return op.operand(0).kind == ValueKind::SelectedRows ? Types{op.operand(0)} : infer_same<Domain::Any>(op);
}

Terms scale_gradient(const Backward& b) {
  return {b.emit_with_attrs("scale", {b.dy()}, {}, {{"scale", "scale"}})};
}

Values draw_dropout(Emitter& emitter, const Signature& op, const Values& operands, int64_t stream) {
  if (op.attrs.flag("is_test") || op.attrs.number("p") == 0) return {};
  if (op.has(1)) fail("it takes no seed_tensor; give it a `seed`");
  const double p = op.attrs.number("p");
  const Term x(emitter, operands[0]);
  const int64_t seed = op.attrs.flag("fix_seed") ? op.attrs.integer("seed") : 0;
  const Term draws = x.op("shape64").op(
      "uniform", {{"min", 0.0}, {"max", 1.0}, {"seed", seed}, {"stream", seed == 0 ? stream : 0}});
  const Term kept = where_positive((draws - p).op("sign").cast(x.dtype()), x);
  return {(op.attrs.string("mode") == "upscale_in_train" && p < 1 ? kept / (1 - p) : kept).id()};
}

OpDef& add_unary(OpDefs& ops, const char* name, const char* summary, Types (*infer)(const Signature&),
                 std::vector<AttrDef> attrs = {}, const char* example = "f32[$a, $b]") {
  return ops.emplace_back(OpDef{.name = name,
                                .summary = summary,
                                .operands = {"x"},
                                .attrs = std::move(attrs),
                                .traits = kElementwise | kRuleTakesRuntimeAttrs,
                                .infer = infer,
                                .rule = Rule::elementwise,
                                .examples = {example}});
}

// About ten multiply-adds.
double polynomial_flops(const Signature& /*op*/, const LocalShapes& local) {
  return 20 * elements_of(local.results[0]);
}

using Fusable = std::optional<FusedActivation>;

Fusable clipped_to(double low, double high) {
  return low <= high ? Fusable(FusedActivation{"clip", low, high}) : std::nullopt;
}

// Says that the op's results are of about x's size, and that a fused product can apply it.
void mark_as_activation(OpDef& def, Fusable (*activation)(const Attrs&)) {
  def.in_half = InHalf::WithOperands;
  def.activation = activation;
}

void declare_functions(OpDefs& ops) {
  const auto add = [&](const char* name, const char* summary, Terms (*gradient)(const Backward&),
                       const char* example = "f32[$a, $b]") -> OpDef& {
    add_unary(ops, name, summary, infer_function, {}, example).expand = expand_function;
    ops.back().gradient = gradient;
    return ops.back();
  };
  const char* const positive = "f32[$a, $b] in 1..3";
  const char* const fraction = "f32[$a, $b] in -1..1";
  add("acos", "The inverse cosine.", PIROGUE_GRADIENT(-g * (1 - x * x).op("rsqrt")), fraction);
  add("acosh", "The inverse hyperbolic cosine.", PIROGUE_GRADIENT(g * (x * x - 1).op("rsqrt")),
      "f32[$a, $b] in 2..4");
  add("asin", "The inverse sine.", PIROGUE_GRADIENT(g * (1 - x * x).op("rsqrt")), fraction);
  add("asinh", "The inverse hyperbolic sine.", PIROGUE_GRADIENT(g * (x * x + 1).op("rsqrt")));
  add("atan", "The inverse tangent.", PIROGUE_GRADIENT(g / (x * x + 1)));
  add("atanh", "The inverse hyperbolic tangent.", PIROGUE_GRADIENT(g / (1 - x * x)), fraction);
  add("cos", "The cosine.", PIROGUE_GRADIENT(-g * x.op("sin")));
  add("cosh", "The hyperbolic cosine.", PIROGUE_GRADIENT(g * x.op("sinh")));
  add("erf", "The error function.",
      PIROGUE_GRADIENT(g * (-x * x).op("exp") * (2 * std::numbers::inv_sqrtpi)));
  add("exp", "e to the power x.", PIROGUE_GRADIENT(g * y)).activation = [](const Attrs&) {
    return Fusable(FusedActivation{"exp"});
  };
  add("expm1", "exp(x) - 1.", PIROGUE_GRADIENT(g * x.op("exp")));
  add("log", "The natural logarithm.", PIROGUE_GRADIENT(g / x), positive);
  add("log10", "The logarithm to base 10.", PIROGUE_GRADIENT(g / x * std::numbers::log10e), positive);
  add("log1p", "log(1 + x).", PIROGUE_GRADIENT(g / (x + 1)), positive);
  add("log2", "The logarithm to base 2.", PIROGUE_GRADIENT(g / x * std::numbers::log2e), positive);
  add("reciprocal", "1 / x.", PIROGUE_GRADIENT(-g * y * y), positive);
  add("rsqrt", "1 / sqrt(x).", PIROGUE_GRADIENT(g * y * y * y * -0.5), positive);
  mark_as_activation(add("sigmoid", "1 / (1 + exp(-x)).", PIROGUE_GRADIENT(g * y * (1 - y))),
                     [](const Attrs&) { return Fusable(FusedActivation{"sigmoid"}); });
  add("sin", "The sine.", PIROGUE_GRADIENT(g * x.op("cos")));
  add("sinh", "The hyperbolic sine.", PIROGUE_GRADIENT(g * x.op("cosh")));
  add("sqrt", "The square root.", PIROGUE_GRADIENT(g / y * 0.5), positive);
  add("tan", "The tangent.", PIROGUE_GRADIENT(g * (y * y + 1)), fraction);
  mark_as_activation(add("tanh", "The hyperbolic tangent.", PIROGUE_GRADIENT(g * (1 - y * y))),
                     [](const Attrs&) { return Fusable(FusedActivation{"tanh"}); });
}

void declare_activations(OpDefs& ops) {
  const auto add = [&](const char* name, const char* summary, Terms (*gradient)(const Backward&),
                       std::vector<AttrDef> attrs = {}) -> OpDef& {
    add_unary(ops, name, summary, infer_same<Domain::Float>, std::move(attrs)).gradient = gradient;
    return ops.back();
  };
  const auto number = [](const char* name, double fallback) {
    return AttrDef{name, AttrKind::Float, fallback};
  };
  add("celu", "x if it is positive, or else alpha * (exp(x / alpha) - 1).",
      PIROGUE_GRADIENT(g * (at_most_zero(x) / b.attrs().number("alpha")).op("exp")), {number("alpha", 1)});
  add("elu", "x if it is positive, or else alpha * (exp(x) - 1).",
      PIROGUE_GRADIENT(by_sign(x, g, at_most_zero(x).op("exp") * b.attrs().number("alpha"))),
      {number("alpha", 1)});
  mark_as_activation(
      add("gelu", "x times the normal distribution function at x; with `approximate`, the tanh formula.",
          PIROGUE_GRADIENT(g * gelu_slope(x, b.attrs().flag("approximate"))),
          {{"approximate", AttrKind::Bool, false}}),
      [](const Attrs& attrs) {
        return Fusable(FusedActivation{attrs.flag("approximate") ? "gelu_tanh" : "gelu"});
      });
  add("hardshrink", "0 where x is nearer to zero than `threshold`, and x elsewhere.",
      PIROGUE_GRADIENT(where_positive(x.op("abs") - b.attrs().number("threshold"), g)),
      {number("threshold", 0.5)});
  mark_as_activation(
      add("hardsigmoid", "slope * x + offset, clipped to [0, 1].",
          PIROGUE_GRADIENT(where_between(y, 0, 1, g * b.attrs().number("slope"))),
          {number("slope", 0.2), number("offset", 0.5)}),
      [](const Attrs& attrs) {
        return Fusable(FusedActivation{"hardsigmoid", attrs.number("slope"), attrs.number("offset")});
      });
  mark_as_activation(
      add("hardswish", "x * relu6(x + 3) / 6.",
          PIROGUE_GRADIENT(where_between(x, -3, 3, g * (x / 3 - 0.5)) + where_positive(x + 3, g))),
      [](const Attrs&) { return Fusable(FusedActivation{"hardswish"}); });
  add("hardtanh", "x clipped to [t_min, t_max].",
      PIROGUE_GRADIENT(where_between(x, b.attrs().number("t_min"), b.attrs().number("t_max"), g)),
      {number("t_min", 0), number("t_max", 24)})
      .activation = [](const Attrs& attrs) {
    return clipped_to(attrs.number("t_min"), attrs.number("t_max"));
  };
  mark_as_activation(add("leaky_relu", "x if it is positive, or else negative_slope * x.",
                         PIROGUE_GRADIENT(leaky_gradient(x, g, b.attrs().number("negative_slope"))),
                         {number("negative_slope", 0.02)}),
                     [](const Attrs& attrs) {
                       return Fusable(FusedActivation{"leaky_relu", attrs.number("negative_slope")});
                     });
  add("logit", "log(x / (1 - x)), with x first clipped to [eps, 1 - eps].",
      PIROGUE_GRADIENT(
          where_between(x, b.attrs().number("eps"), 1 - b.attrs().number("eps"), g / (x * (1 - x)))),
      {number("eps", 1e-6)});
  add("logsigmoid", "log(sigmoid(x)).", PIROGUE_GRADIENT(g * (-x).op("sigmoid")));
  add("mish", "x * tanh(softplus(x)), `lambda` being softplus's threshold.",
      PIROGUE_GRADIENT(g * mish_slope(x, b.attrs().number("lambda"))), {number("lambda", 20)});
  mark_as_activation(add("relu6", "x clipped to [0, 6].", PIROGUE_GRADIENT(where_between(y, 0, 6, g))),
                     [](const Attrs&) { return clipped_to(0, 6); });
  add("selu", "scale * elu(x, alpha).",
      PIROGUE_GRADIENT(by_sign(x, g, at_most_zero(x).op("exp") * b.attrs().number("alpha")) *
                       b.attrs().number("scale")),
      {number("scale", 1.0507009873554805), number("alpha", 1.6732632423543772)});
  mark_as_activation(add("silu", "x * sigmoid(x).", PIROGUE_GRADIENT(g * swish_slope(x))),
                     [](const Attrs&) { return Fusable(FusedActivation{"swish"}); });
  add("softplus", "log(1 + exp(beta * x)) / beta, or x once beta * x passes `threshold`.",
      PIROGUE_GRADIENT(by_sign(x * b.attrs().number("beta") - b.attrs().number("threshold"), g,
                               (x * b.attrs().number("beta")).op("sigmoid"))),
      {number("beta", 1), number("threshold", 20)});
  add("softshrink", "x moved toward zero by at most `threshold`.",
      PIROGUE_GRADIENT(where_positive(x.op("abs") - b.attrs().number("threshold"), g)),
      {number("threshold", 0.5)});
  add("softsign", "x / (1 + abs(x)).", PIROGUE_GRADIENT(g / (x.op("abs") + 1).op("square")));
  add("stanh", "scale_b * tanh(scale_a * x).",
      PIROGUE_GRADIENT(g * (1 - (x * b.attrs().number("scale_a")).op("tanh").op("square")) *
                       (b.attrs().number("scale_a") * b.attrs().number("scale_b"))),
      {number("scale_a", 0.67), number("scale_b", 1.7159)});
  mark_as_activation(add("swish", "x * sigmoid(x).", PIROGUE_GRADIENT(g * swish_slope(x))),
                     [](const Attrs&) { return Fusable(FusedActivation{"swish"}); });
  add("tanh_shrink", "x - tanh(x).", PIROGUE_GRADIENT(g * x.op("tanh").op("square")));
  add("thresholded_relu", "x if it is above `threshold`, or else `value`.",
      PIROGUE_GRADIENT(where_positive(x - b.attrs().number("threshold"), g)),
      {number("threshold", 1), number("value", 0)});
}

void declare_exact_ops(OpDefs& ops) {
  constexpr auto real = infer_same<Domain::Real>;
  constexpr auto test = infer_test<Domain::Real>;
  const char* const integers = "i32[$a, $b]";
  add_unary(ops, "abs", "The magnitude.", infer_abs).gradient = PIROGUE_GRADIENT(g * x.op("sign"));
  ops.back().expand = expand_abs;
  mark_as_activation(add_unary(ops, "relu", "x if it is positive, or else 0.", real),
                     [](const Attrs&) { return clipped_to(0, INFINITY); });
  ops.back().gradient = PIROGUE_GRADIENT(where_positive(y, g));
  add_unary(ops, "sign", "-1, 0 or 1.", real, {}, integers).traits |= kStopsGradient;
  add_unary(ops, "square", "x * x.", real).gradient = PIROGUE_GRADIENT(g * x * 2);
  add_unary(ops, "pow", "x to the power `y`.", real, {{"y", AttrKind::Scalar, 1.0}}, "f32[$a, $b] {y = 3}")
      .gradient = power_gradient;
  add_unary(ops, "clip", "x, raised to `min` and lowered to `max`.", infer_clip,
            {{"min", AttrKind::Scalar}, {"max", AttrKind::Scalar}}, "f32[$a, $b] {min = -1.0, max = 0.5}")
      .attr_operands = {"min", "max"};
  ops.back().gradient = PIROGUE_GRADIENT(where(equal(x, y), g));
  mark_as_activation(ops.back(),
                     [](const Attrs& attrs) { return clipped_to(attrs.number("min"), attrs.number("max")); });
  const auto add_rounding = [&](const char* name, const char* summary, std::vector<AttrDef> attrs = {}) {
    add_unary(ops, name, summary, real, std::move(attrs)).expand = expand_rounding;
    ops.back().traits |= kStopsGradient;
  };
  add_rounding("ceil", "Rounds up.");
  add_rounding("floor", "Rounds down.");
  add_rounding("trunc", "Rounds toward zero.");
  add_rounding(
      "round",
      "Rounds floats to `decimals` places. Halves go to the even neighbour, or with `halves_away` away "
      "from zero.",
      {{"decimals", AttrKind::Int, 0}, {"halves_away", AttrKind::Bool, false}});
  add_unary(ops, "isfinite", "Whether x is neither infinite nor NaN.", test);
  add_unary(ops, "isinf", "Whether x is infinite.", test);
  add_unary(ops, "isnan", "Whether x is NaN.", test);
  add_unary(ops, "logical_not", "Whether x is zero.", infer_test<Domain::Any>, {}, "bool[$a, $b]");
  add_unary(ops, "bitwise_not", "Flips every bit.", infer_same<Domain::Integer>, {}, integers);
}

}  // namespace

void declare_unary_ops(OpDefs& ops) {
  declare_functions(ops);
  declare_activations(ops);
  declare_exact_ops(ops);
  ops.push_back({
      .name = "scale",
      .summary = "scale * x + bias, or scale * (x + bias). Both numbers are first cast to x's type. Of "
                 "selected rows, only the listed ones change.",
      .operands = {"x"},
      .attrs = {{"scale", AttrKind::Scalar, 1.0},
                {"bias", AttrKind::Scalar, 0.0},
                {"bias_after_scale", AttrKind::Bool, true}},
      .attr_operands = {"scale"},
      .traits = kElementwise | kRuleTakesRuntimeAttrs,
      .infer = infer_scale,
      .rule = scale_rule,
      .gradient = scale_gradient,
      .in_half = InHalf::WithOperands,
      .cast_attrs = {"scale", "bias"},
      .fuses_as = FusesAs::Scale,
      .examples = {"f32[$a, $b] {scale = 0.5}", "f32[$a, $b] {scale = 2.0, bias = 1.0}",
                   "i64[$a] {scale = 3, bias = 1, bias_after_scale = false}"},
  });
  ops.push_back({
      .name = "cast",
      .summary = "x as another element type. Floats truncate toward zero, and integers wrap.",
      .operands = {"x"},
      .attrs = {{"dtype", AttrKind::DType}},
      .traits = kElementwise | kRearranges,
      .infer = infer_cast,
      .rule =
          [](const Signature& op) {
            Rule rule = Rule::elementwise(op);
            // To widen 16 bits rounds nothing.
            if (op.operand(0).dtype != DType::F32 && accumulator_of(op.operand(0).dtype) == DType::F32 &&
                op.result().dtype == DType::F32)
              rule.linear = {{0}};
            return rule;
          },
      .expand = expand_cast,
      .gradient = gradients::unchanged,
      .examples = {R"(i32[$a, $b] {dtype = "f32"})", R"(i64[$a] {dtype = "bool"})",
                   R"(f32[$a, $b] {dtype = "f64"})"},
  });
  ops.push_back({
      .name = "dropout",
      .summary =
          "With `is_test`, (1 - p) * x, or x itself when `mode` is upscale_in_train. Without, each element "
          "is "
          "zero with probability p, and in that mode the others are divided by 1 - p. The choice is "
          "[fresh](cpp-api.md#random-numbers) in each run, unless `fix_seed` gives it a `seed` other than 0.",
      .operands = {"x", "seed_tensor?"},
      .attrs = {{"p", AttrKind::Float, 0.5},
                {"is_test", AttrKind::Bool, true},
                {"mode", AttrKind::String, "downgrade_in_infer"},
                {"seed", AttrKind::Int, 0},
                {"fix_seed", AttrKind::Bool, false}},
      .attr_operands = {"p"},
      .traits = kKeepsLod | kRuleTakesRuntimeAttrs | kExpandsAnySize,
      .infer = infer_dropout,
      .rule = dropout_rule,
      .expand = expand_dropout,
      .draw = draw_dropout,
      .examples = {"f32[$a, $b] {p = 0.25}", R"(f32[$a] {mode = "upscale_in_train"})"},
  });
  ops.push_back({
      .name = "increment",
      .summary = "x + value.",
      .operands = {"x"},
      .attrs = {{"value", AttrKind::Scalar, 1.0}},
      .traits = kRuleTakesRuntimeAttrs,
      .infer = infer_same<Domain::Real>,
      .rule = Rule::elementwise,
      .expand = expand_increment,
      .examples = {"i64[1]"},
  });
  for (const char* name :
       {"acos",  "acosh", "asin",     "asinh",      "atan",  "atanh", "celu",    "cos",
        "cosh",  "elu",   "erf",      "exp",        "expm1", "gelu",  "log",     "log10",
        "log1p", "log2",  "logit",    "logsigmoid", "mish",  "selu",  "sigmoid", "silu",
        "sin",   "sinh",  "softplus", "stanh",      "swish", "tan",   "tanh",    "tanh_shrink"})
    std::ranges::find(ops, name, &OpDef::name)->flops = polynomial_flops;
}

}  // namespace pirogue
