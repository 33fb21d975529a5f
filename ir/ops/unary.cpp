// Elementwise ops on one operand.

#include <cmath>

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
  if (!op.attrs.flag("is_test") && p != 0) fail("it runs only for inference: is_test must be true");
  return infer_same<Domain::Float>(op);
}

Rule dropout_rule(const Signature& op) {
  Rule rule = Rule::elementwise(op);
  if (op.has(1)) rule.operands[1] = TensorFactors(op.operand(1).rank());
  return rule;
}

Values expand_dropout(Emitter& emitter, const Signature& op, const Values& operands) {
  if (op.attrs.string("mode") == "upscale_in_train") return {operands[0]};
  return {emitter.emit("scale", {operands[0]}, {{"scale", 1 - op.attrs.number("p")}})};
}

Values expand_increment(Emitter& emitter, const Signature& op, const Values& operands) {
  return {emitter.emit("scale", {operands[0]}, {{"bias", op.attrs.at("value")}})};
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
  const auto add = [&](const char* name, const char* summary, const char* example = "f32[$a, $b]") -> OpDef& {
    add_unary(ops, name, summary, infer_function, {}, example).expand = expand_function;
    return ops.back();
  };
  const char* const positive = "f32[$a, $b] in 1..3";
  const char* const fraction = "f32[$a, $b] in -1..1";
  add("acos", "The inverse cosine.", fraction);
  add("acosh", "The inverse hyperbolic cosine.", "f32[$a, $b] in 2..4");
  add("asin", "The inverse sine.", fraction);
  add("asinh", "The inverse hyperbolic sine.");
  add("atan", "The inverse tangent.");
  add("atanh", "The inverse hyperbolic tangent.", fraction);
  add("cos", "The cosine.");
  add("cosh", "The hyperbolic cosine.");
  add("erf", "The error function.");
  add("exp", "e to the power x.").activation = [](const Attrs&) { return Fusable(FusedActivation{"exp"}); };
  add("expm1", "exp(x) - 1.");
  add("log", "The natural logarithm.", positive);
  add("log10", "The logarithm to base 10.", positive);
  add("log1p", "log(1 + x).", positive);
  add("log2", "The logarithm to base 2.", positive);
  add("reciprocal", "1 / x.", positive);
  add("rsqrt", "1 / sqrt(x).", positive);
  mark_as_activation(add("sigmoid", "1 / (1 + exp(-x))."),
                     [](const Attrs&) { return Fusable(FusedActivation{"sigmoid"}); });
  add("sin", "The sine.");
  add("sinh", "The hyperbolic sine.");
  add("sqrt", "The square root.", positive);
  add("tan", "The tangent.", fraction);
  mark_as_activation(add("tanh", "The hyperbolic tangent."),
                     [](const Attrs&) { return Fusable(FusedActivation{"tanh"}); });
}

void declare_activations(OpDefs& ops) {
  const auto add = [&](const char* name, const char* summary, std::vector<AttrDef> attrs = {}) -> OpDef& {
    return add_unary(ops, name, summary, infer_same<Domain::Float>, std::move(attrs));
  };
  const auto number = [](const char* name, double fallback) {
    return AttrDef{name, AttrKind::Float, fallback};
  };
  add("celu", "x if it is positive, or else alpha * (exp(x / alpha) - 1).", {number("alpha", 1)});
  add("elu", "x if it is positive, or else alpha * (exp(x) - 1).", {number("alpha", 1)});
  mark_as_activation(
      add("gelu", "x times the normal distribution function at x; with `approximate`, the tanh formula.",
          {{"approximate", AttrKind::Bool, false}}),
      [](const Attrs& attrs) {
        return Fusable(FusedActivation{attrs.flag("approximate") ? "gelu_tanh" : "gelu"});
      });
  add("hardshrink", "0 where x is nearer to zero than `threshold`, and x elsewhere.",
      {number("threshold", 0.5)});
  mark_as_activation(
      add("hardsigmoid", "slope * x + offset, clipped to [0, 1].",
          {number("slope", 0.2), number("offset", 0.5)}),
      [](const Attrs& attrs) {
        return Fusable(FusedActivation{"hardsigmoid", attrs.number("slope"), attrs.number("offset")});
      });
  mark_as_activation(add("hardswish", "x * relu6(x + 3) / 6."),
                     [](const Attrs&) { return Fusable(FusedActivation{"hardswish"}); });
  add("hardtanh", "x clipped to [t_min, t_max].", {number("t_min", 0), number("t_max", 24)}).activation =
      [](const Attrs& attrs) { return clipped_to(attrs.number("t_min"), attrs.number("t_max")); };
  mark_as_activation(
      add("leaky_relu", "x if it is positive, or else negative_slope * x.", {number("negative_slope", 0.02)}),
      [](const Attrs& attrs) {
        return Fusable(FusedActivation{"leaky_relu", attrs.number("negative_slope")});
      });
  add("logit", "log(x / (1 - x)), with x first clipped to [eps, 1 - eps].", {number("eps", 1e-6)});
  add("logsigmoid", "log(sigmoid(x)).");
  add("mish", "x * tanh(softplus(x)), `lambda` being softplus's threshold.", {number("lambda", 20)});
  mark_as_activation(add("relu6", "x clipped to [0, 6]."), [](const Attrs&) { return clipped_to(0, 6); });
  add("selu", "scale * elu(x, alpha).",
      {number("scale", 1.0507009873554805), number("alpha", 1.6732632423543772)});
  mark_as_activation(add("silu", "x * sigmoid(x)."),
                     [](const Attrs&) { return Fusable(FusedActivation{"swish"}); });
  add("softplus", "log(1 + exp(beta * x)) / beta, or x once beta * x passes `threshold`.",
      {number("beta", 1), number("threshold", 20)});
  add("softshrink", "x moved toward zero by at most `threshold`.", {number("threshold", 0.5)});
  add("softsign", "x / (1 + abs(x)).");
  add("stanh", "scale_b * tanh(scale_a * x).", {number("scale_a", 0.67), number("scale_b", 1.7159)});
  mark_as_activation(add("swish", "x * sigmoid(x)."),
                     [](const Attrs&) { return Fusable(FusedActivation{"swish"}); });
  add("tanh_shrink", "x - tanh(x).");
  add("thresholded_relu", "x if it is above `threshold`, or else `value`.",
      {number("threshold", 1), number("value", 0)});
}

void declare_exact_ops(OpDefs& ops) {
  constexpr auto real = infer_same<Domain::Real>;
  constexpr auto test = infer_test<Domain::Real>;
  const char* const integers = "i32[$a, $b]";
  add_unary(ops, "abs", "The magnitude.", real);
  mark_as_activation(add_unary(ops, "relu", "x if it is positive, or else 0.", real),
                     [](const Attrs&) { return clipped_to(0, INFINITY); });
  add_unary(ops, "sign", "-1, 0 or 1.", real, {}, integers);
  add_unary(ops, "square", "x * x.", real);
  add_unary(ops, "pow", "x to the power `y`.", real, {{"y", AttrKind::Scalar, 1.0}}, "f32[$a, $b] {y = 3}");
  add_unary(ops, "clip", "x, raised to `min` and lowered to `max`.", infer_clip,
            {{"min", AttrKind::Scalar}, {"max", AttrKind::Scalar}}, "f32[$a, $b] {min = -1.0, max = 0.5}")
      .attr_operands = {"min", "max"};
  mark_as_activation(ops.back(),
                     [](const Attrs& attrs) { return clipped_to(attrs.number("min"), attrs.number("max")); });
  add_unary(ops, "ceil", "Rounds up.", real).expand = expand_rounding;
  add_unary(ops, "floor", "Rounds down.", real).expand = expand_rounding;
  add_unary(ops, "trunc", "Rounds toward zero.", real).expand = expand_rounding;
  add_unary(ops, "round",
            "Rounds floats to `decimals` places. Halves go to the even neighbour, or with `halves_away` away "
            "from zero.",
            real, {{"decimals", AttrKind::Int, 0}, {"halves_away", AttrKind::Bool, false}})
      .expand = expand_rounding;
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
      .summary = "scale * x + bias, or scale * (x + bias). Both numbers are first cast to x's type.",
      .operands = {"x"},
      .attrs = {{"scale", AttrKind::Scalar, 1.0},
                {"bias", AttrKind::Scalar, 0.0},
                {"bias_after_scale", AttrKind::Bool, true}},
      .attr_operands = {"scale"},
      .traits = kElementwise | kRuleTakesRuntimeAttrs,
      .infer = infer_same<Domain::Any>,
      .rule = scale_rule,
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
      .rule = Rule::elementwise,
      .expand = expand_cast,
      .examples = {R"(i32[$a, $b] {dtype = "f32"})", R"(i64[$a] {dtype = "bool"})",
                   R"(f32[$a, $b] {dtype = "f64"})"},
  });
  ops.push_back({
      .name = "dropout",
      .summary = "Dropout at inference: (1 - p) * x, or x itself when `mode` is upscale_in_train.",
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
}

}  // namespace pirogue
