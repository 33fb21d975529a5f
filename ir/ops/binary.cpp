// Elementwise ops on two or three operands, which broadcast as NumPy's do.

#include "ir/gradients/gradients.h"
#include "ir/ops/channels_last.h"
#include "ir/ops/support.h"

namespace pirogue {
namespace {

template <Domain kDomain>
Types infer_binary(const Signature& op) {
  require_domain(op, 0, kDomain);
  require_domain(op, 1, kDomain);
  require_same_dtype(op, 0, 1);
  return {{op.operand(0).dtype, broadcast_shapes(op.operand(0).shape, op.operand(1).shape)}};
}

template <Domain kDomain>
Types infer_comparison(const Signature& op) {
  return {{DType::Bool, infer_binary<kDomain>(op)[0].shape}};
}

Rule add_rule(const Signature& op) {
  Rule rule = Rule::elementwise(op);
  if (op.result().dtype != DType::Bool) rule.linear = {{0, 1}};
  return rule;
}

Rule multiply_rule(const Signature& op) {
  Rule rule = Rule::elementwise(op);
  mark_as_multiplying(rule, op, {0, 1});
  return rule;
}

Rule quotient_rule(const Signature& op) {
  Rule rule = Rule::elementwise(op);
  if (!is_integer(op.result().dtype)) mark_as_multiplying(rule, op, {0});
  return rule;
}

template <Reduction kReduction>
Rule combining_rule(const Signature& op) {
  Rule rule = Rule::elementwise(op);
  mark_as_combining(rule, op, kReduction, {0, 1});
  return rule;
}

Types infer_where(const Signature& op) {
  require_dense(op);
  require_dtype(op, 0, {DType::Bool});
  require_same_dtype(op, 1, 2);
  const Shape values = broadcast_shapes(op.operand(1).shape, op.operand(2).shape);
  return {{op.operand(1).dtype, broadcast_shapes(op.operand(0).shape, values)}};
}

Rule where_rule(const Signature& op) {
  Rule rule = Rule::elementwise(op);
  mark_as_copying(rule, {1, 2});
  return rule;
}

Types infer_masked_fill(const Signature& op) {
  require_dense(op);
  require_dtype(op, 1, {DType::Bool});
  const Shape masked = broadcast_shapes(op.operand(0).shape, op.operand(1).shape);
  return {{op.operand(0).dtype, broadcast_shapes(masked, op.operand(2).shape)}};
}

Values expand_masked_fill(Emitter& emitter, const Signature& op, const Values& operands) {
  const ValueId value = cast_to(emitter, operands[2], op.operand(0).dtype);
  return {emitter.emit("where", {operands[1], value, operands[0]})};
}

Types infer_prelu(const Signature& op) {
  require_domain(op, 0, Domain::Float);
  require_domain(op, 1, Domain::Float);
  require_same_dtype(op, 0, 1);
  const Type& x = op.operand(0);
  const std::string& mode = op.attrs.string("mode");
  if (mode == "all") {
    require_count(op, 1, 1, "alpha");
  } else if (mode == "channel") {
    require_count(op, 1, x.shape[channel_dim_of(op)], "alpha");
  } else if (mode == "element" && x.rank() > 0) {
    require_count(op, 1, element_count(std::span(x.shape).subspan(1)), "alpha");
  } else {
    fail("the mode '{}' does not fit {}: it may be all, channel or element", mode, to_string(x));
  }
  return {x};
}

Rule prelu_rule(const Signature& op) {
  Rule rule = Rule::elementwise(op);
  const Shape& x = op.operand(0).shape;
  const Shape& alpha = op.operand(1).shape;
  const std::string& mode = op.attrs.string("mode");
  rule.operands[1] = TensorFactors(alpha.size());
  // The dims of x along which alpha varies, matched in order with alpha's own.
  size_t next = 0;
  for (int dim = 0; dim < static_cast<int>(x.size()); ++dim) {
    const bool varies = mode == "channel" ? dim == channel_dim_of(op) : mode == "element" && dim > 0;
    if (!varies || x[dim] == 1) continue;
    while (next < alpha.size() && alpha[next] == 1) ++next;
    if (next < alpha.size() && alpha[next] == x[dim]) {
      rule.operands[1][next++] = {dim};
    } else {
      rule.factors[dim].kind = FactorKind::Whole;
      next = alpha.size();
    }
  }
  return rule;
}

bool prelu_to_channels_last(const Signature& op, Attrs& attrs) {
  return op.attrs.string("mode") != "element" && move_data_format(op, attrs);
}

// Of an op that gives one of its operands. If they tie, they share it.
Terms choice_gradients(const Backward& b) {
  const Term g = b.dy();
  const Term shared = where(equal(b.x(0), b.x(1)), g * 0.5, g);
  return {where(equal(b.x(0), b.y()), shared), where(equal(b.x(1), b.y()), shared)};
}

// Each is 0 where the formula would multiply 0 by an infinity.
Terms power_gradients(const Backward& b) {
  const Term base = b.x(0), power = b.x(1), g = b.dy();
  return {where_positive(power.op("abs"), g * power * base.with("elementwise_pow", {power - 1})),
          where_positive(base.op("abs"), g * b.y() * base.op("log"))};
}

Terms angle_gradients(const Backward& b) {
  const Term share = b.dy() / (b.x(0).op("square") + b.x(1).op("square"));
  return {share * b.x(1), -share * b.x(0)};
}

}  // namespace

void declare_binary_ops(OpDefs& ops) {
  const auto add = [&](const char* name, const char* summary, Types (*infer)(const Signature&),
                       Strings examples, Rule (*rule)(const Signature&) = Rule::elementwise) -> OpDef& {
    return ops.emplace_back(OpDef{.name = name,
                                  .summary = summary,
                                  .operands = {"x", "y"},
                                  .traits = kElementwise,
                                  .infer = infer,
                                  .rule = rule,
                                  .examples = std::move(examples)});
  };
  const Strings numbers = {"f32[$a, $b], f32[$a, $b]", "f32[$a, 1, $c], f32[$b, 1]", "i32[], i32[$a]"};
  const Strings divisors = {"f32[$a, $b], f32[$b] in 1..3", "i64[$a, 1], i64[$a, $b] in 1..5"};
  const Strings integers = {"i32[$a, $b], i32[$b]"};
  const Strings flags = {"bool[$a, $b], bool[$a, 1]"};
  constexpr auto any = infer_binary<Domain::Any>;
  constexpr auto real = infer_binary<Domain::Real>;
  constexpr auto bits = infer_binary<Domain::Integer>;
  constexpr auto test = infer_comparison<Domain::Any>;
  constexpr auto order = infer_comparison<Domain::Real>;

  const auto keeps_range = [](OpDef& def) -> OpDef& {
    def.in_half = InHalf::WithOperands;
    return def;
  };
  keeps_range(add("add", "x + y.", any, numbers, add_rule)).fuses_as = FusesAs::Sum;
  ops.back().gradient = gradients::unchanged;
  keeps_range(add("subtract", "x - y.", any, numbers, add_rule)).fuses_as = FusesAs::Difference;
  ops.back().gradient = PIROGUE_GRADIENT(g, -g);
  keeps_range(add("multiply", "x * y.", any, numbers, multiply_rule)).fuses_as = FusesAs::Product;
  ops.back().gradient = PIROGUE_GRADIENT(g * b.x(1), g * x);
  ops.back().traits |= kMultiplies;
  add("divide", "x / y. Integers round toward zero, and dividing one by zero is an error.", any, divisors,
      quotient_rule)
      .traits |= kMultiplies;
  ops.back().gradient = PIROGUE_GRADIENT(g / b.x(1), -g * y / b.x(1));
  add("floor_divide", "x / y, rounded down.", real, {divisors[1]}).traits |= kStopsGradient;
  add("remainder", "What `floor_divide` leaves over; it has the sign of y.", real, divisors);
  ops.back().gradient = PIROGUE_GRADIENT(g, -g * x.with("floor_divide", {b.x(1)}));
  add("elementwise_pow", "x to the power y.", real, {"f32[$a, $b] in 1..3, f32[$b]"});
  ops.back().gradient = power_gradients;
  keeps_range(add("maximum", "The larger of x and y, or NaN if either is.", real, numbers,
                  combining_rule<Reduction::Max>));
  ops.back().gradient = choice_gradients;
  keeps_range(add("minimum", "The smaller of x and y, or NaN if either is.", real, numbers,
                  combining_rule<Reduction::Min>));
  ops.back().gradient = choice_gradients;
  add("fmax", "The larger of x and y, passing over NaN.", real, {numbers[1]});
  ops.back().gradient = choice_gradients;
  add("fmin", "The smaller of x and y, passing over NaN.", real, {numbers[1]});
  ops.back().gradient = choice_gradients;
  add("atan2", "The angle whose tangent is x / y.", infer_binary<Domain::Float>, {divisors[0]});
  ops.back().gradient = angle_gradients;
  add("equal", "x == y.", test, integers);
  add("not_equal", "The opposite of `equal`.", test, integers);
  add("less_than", "x < y.", order, integers);
  add("less_equal", "x <= y.", order, integers);
  add("greater_than", "x > y.", order, integers);
  add("greater_equal", "x >= y.", order, integers);
  add("logical_and", "Whether neither is zero.", test, flags, combining_rule<Reduction::And>);
  add("logical_or", "Whether either is not zero.", test, flags, combining_rule<Reduction::Or>);
  add("logical_xor", "Whether exactly one is zero.", test, flags);
  add("bitwise_and", "x & y.", bits, integers);
  add("bitwise_or", "x | y.", bits, integers);
  add("bitwise_xor", "x ^ y.", bits, integers);

  add("where_positive", "y where x is positive, and 0 elsewhere. Not a Paddle op.",
      infer_binary<Domain::Float>, {numbers[1]})
      .gradient = PIROGUE_GRADIENT(Term(), where_positive(x, g));
  ops.back().in_half = InHalf::WithOperands;
  ops.push_back({
      .name = "where",
      .summary = "x where the condition holds, and y elsewhere.",
      .operands = {"condition", "x", "y"},
      .traits = kElementwise,
      .infer = infer_where,
      .rule = where_rule,
      .gradient = PIROGUE_GRADIENT(Term(), where(x, g), where(x, g.scalar(0), g)),
      .in_half = InHalf::WithOperands,
      .examples = {"bool[$a, $b], f32[$a, $b], f32[$a, $b]", "bool[$b], i64[$a, 1], i64[]"},
  });
  ops.push_back({
      .name = "masked_fill",
      .summary = "`value` where the mask holds, and x elsewhere.",
      .operands = {"x", "mask", "value"},
      .infer = infer_masked_fill,
      .expand = expand_masked_fill,
      .examples = {"f32[$a, $b], bool[$b], f32[]"},
  });
  ops.push_back({
      .name = "prelu",
      .summary = "x where it is positive, and alpha * x elsewhere. By `mode`, alpha has one slope for `all`, "
                 "one for each `channel`, or one for each `element` of a sample.",
      .operands = {"x", "alpha"},
      .attrs = {{"data_format", AttrKind::String, "NCHW"}, {"mode", AttrKind::String, "all"}},
      .traits = kKeepsLod,
      .infer = infer_prelu,
      .rule = prelu_rule,
      .gradient = gradients::of_prelu,
      .in_half = InHalf::WithOperands,
      .channels_last = ChannelsLast::WithFirst,
      .to_channels_last = prelu_to_channels_last,
      .examples = {"f32[$a, $b], f32[1]", R"(f32[$n, $c, $h, $c], f32[$c] {mode = "channel"})",
                   R"(f32[$n, $h, $w, $c], f32[1, 1, 1, $c] {mode = "channel", data_format = "NHWC"})",
                   R"(f32[$n, $c, $h], f32[1, $c, $h] {mode = "element"})",
                   R"(f32[$n, 2, 3], f32[6] {mode = "element"})"},
  });
}

}  // namespace pirogue
