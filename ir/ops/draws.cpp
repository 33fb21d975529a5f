// The distributions that are drawn from uniform numbers.

#include <cmath>
#include <functional>

#include "ir/ops/formula.h"
#include "ir/ops/numbers.h"

namespace pirogue {
namespace {

// An OpDef's `draw`, from a function of the operands, and of one that gives f64 in [0, 1) for a shape.
template <auto kFormula>
Values by_drawing(Emitter& emitter, const Signature& op, const Values& operands, int64_t stream) {
  const int64_t seed = op.attrs.has("seed") ? op.attrs.integer("seed") : 0;
  const std::function<Term(Term)> uniform = [&](Term shape) {
    return shape.op("uniform", {{"min", 0.0},
                                {"max", 1.0},
                                {"dtype", DType::F64},
                                {"seed", seed},
                                {"stream", seed == 0 ? stream : 0}});
  };
  Terms given = terms_of(emitter, operands);
  // For an op with no operands, this is only a way to reach the emitter.
  if (given.empty()) given.emplace_back(emitter, kNoValue);
  return {kFormula(given, op, uniform).id()};
}

using Uniform = std::function<Term(Term shape)>;

Term bernoulli_of(const Terms& x, const Signature& /*op*/, const Uniform& uniform) {
  assert_all(both(x[0].scalar(0).with("less_equal", {x[0]}), x[0].with("less_equal", {x[0].scalar(1)})),
             "a probability is outside [0, 1]");
  return less(uniform(x[0].op("shape64")), x[0].cast(DType::F64)).cast(x[0].dtype());
}

DType drawn_integers(const Signature& op) {
  const DType dtype = op.attrs.dtype("dtype");
  if (!is_integer(dtype) && !is_float(dtype)) fail("it cannot draw values of type {}", to_string(dtype));
  return dtype;
}

Types infer_randint(const Signature& op) {
  const DType dtype = drawn_integers(op);
  if (op.is_runtime("low") || op.is_runtime("high")) fail("its bounds must be constant");
  if (op.attrs.integer("low") >= op.attrs.integer("high")) fail("low must be below high");
  require_fit(op, "low", dtype);
  if (dtype != DType::I64) require_fit(op.attrs.number("high") - 1, dtype);
  if (op.attrs.number("high") - op.attrs.number("low") > 0x1p63)
    fail("a range of more than 2^63 numbers is unsupported");
  return {{dtype, shape_from(op.attrs.ints("shape"))}};
}

Term randint_of(const Terms& x, const Signature& op, const Uniform& uniform) {
  const Term shape = op.is_runtime("shape") ? x[0] : integer_list(x[0], op.attrs.ints("shape"));
  const Term low = an_integer(shape, op.attrs.integer("low")),
             last = an_integer(shape, op.attrs.integer("high") - 1) - low;
  return ((uniform(shape) * (last.cast(DType::F64) + 1)).cast(DType::I64).with("minimum", {last}) + low)
      .cast(op.result().dtype);
}

Types infer_randperm(const Signature& op) {
  const int64_t count = bounded_integer(op, "n", 0);
  if (count > 0) require_fit(static_cast<double>(count - 1), drawn_integers(op));
  return {{drawn_integers(op), {count}}};
}

Types infer_exponential(const Signature& op) {
  if (!(op.attrs.number("lam") > 0)) fail("lam must be above 0, not {}", op.attrs.number("lam"));
  return like_first_float(op);
}

Term randperm_of(const Terms& x, const Signature& op, const Uniform& uniform) {
  return results_of("argsort", uniform(integer_list(x[0], op.result().shape)))[1].cast(op.result().dtype);
}

Types infer_multinomial(const Signature& op) {
  require_domain(op, 0, Domain::Float);
  Shape shape = op.operand(0).shape;
  if (shape.size() != 1) require_rank(op, 0, 2);
  const int64_t count = op.is_runtime("num_samples") ? kDynamic : bounded_integer(op, "num_samples", 1);
  if (!op.attrs.flag("replacement") && shape.back() != kDynamic && count > shape.back())
    fail("it cannot draw {} of {} without replacement", count, shape.back());
  shape.back() = count;
  return {{DType::I64, shape}};
}

Term multinomial_of(const Terms& x, const Signature& op, const Uniform& uniform) {
  const Term weights = x[0].cast(DType::F64), zero = weights.scalar(0), shape = x[0].op("shape64");
  const Term count = op.is_runtime("num_samples") ? x[1].cast(DType::I64).op("reshape", {{"shape", 1}})
                                                  : integer_list(zero, {op.attrs.integer("num_samples")});
  assert_all(both(zero.with("less_equal", {weights}), weights.op("isfinite")),
             "a weight is negative or not finite");
  const Term possible = less(zero, weights).op("sum", {{"axis", -1}});
  assert_all((op.attrs.flag("replacement") ? an_integer(zero, 1) : count).with("less_equal", {possible}),
             "too few weights are above zero");
  if (!op.attrs.flag("replacement")) {
    // Each runs an exponential clock at its own rate, and the first to ring are drawn.
    const Term times =
        where(less(zero, weights), -(1 - uniform(shape)).op("log") / weights, zero.scalar(INFINITY));
    return {zero.emitter(),
            zero.emitter().emit_all("topk", {times.id(), count.id()}, {{"largest", false}})[1]};
  }
  const Term sums = weights.op("cumsum", {{"axis", -1}}),
             total = sums.op("max", {{"axis", -1}, {"keepdim", true}});
  const Term points = uniform(of_all("concat", {shape.sliced(0, 0, weights.rank() - 1), count}));
  return (sums / total).with("searchsorted", {points}, {{"right", true}});
}

Types infer_gumbel_softmax(const Signature& op) {
  axis_of(op);
  if (!(op.attrs.number("temperature") > 0)) fail("its temperature must be above 0");
  return like_first_float(op);
}

Term gumbel_softmax_of(const Terms& x, const Signature& op, const Uniform& uniform) {
  const Term noise = -(-(uniform(x[0].op("shape64")) + 0x1p-60).op("log")).op("log"), wide = x[0].widened();
  const Attrs along = {{"axis", axis_of(op)}};
  const Term soft = ((wide + noise.cast(wide.dtype())) / op.attrs.number("temperature")).op("softmax", along);
  if (!op.attrs.flag("hard")) return soft.cast(x[0].dtype());
  const Term best = soft.op("argmax", {{"axis", axis_of(op)}, {"keepdims", true}});
  const Term hard = soft.op("full_like", {{"value", 0}})
                        .with("put_along_axis",
                              {best, best.op("full_like", {{"value", 1}, {"dtype", soft.dtype()}})}, along);
  return (hard + (soft - soft.op("stop_gradient"))).cast(x[0].dtype());
}

Term exponential_of(const Terms& x, const Signature& op, const Uniform& uniform) {
  return ((1 - uniform(x[0].op("shape64"))).op("log") / -op.attrs.number("lam")).cast(x[0].dtype());
}

Term variates_of(const Terms& x, const Signature& op, const Uniform& uniform) {
  Terms parameters;
  for (const Term& one : x) parameters.push_back(one.cast(DType::F64));
  const Term any = x.size() > 1 ? parameters[0] + parameters[1] : x[0];
  return uniform(any.op("shape64"))
      .with("variates", parameters, {{"distribution", op.def->name}})
      .cast(op.result().dtype);
}

Types infer_variates(const Signature& op) {
  const std::string& name = op.attrs.string("distribution");
  if (name != "poisson" && name != "standard_gamma" && name != "binomial")
    fail("there is no distribution '{}'", name);
  if (op.has(2) != (name == "binomial")) fail("only the binomial distribution has a second parameter");
  return broadcast_floats(op);
}

Types infer_binomial(const Signature& op) {
  require_domain(op, 0, Domain::Real);
  require_domain(op, 1, Domain::Float);
  return {{DType::I64, broadcast_shapes(op.operand(0).shape, op.operand(1).shape)}};
}

}  // namespace

void declare_draws_ops(OpDefs& ops) {
  const auto add = [&](const char* name, const std::string& summary, Strings operands,
                       std::vector<AttrDef> attrs, Types (*infer)(const Signature&),
                       decltype(OpDef::draw) draw) -> OpDef& {
    return ops.emplace_back(OpDef{.name = name,
                                  .summary = summary + " It draws as `uniform` does.",
                                  .operands = std::move(operands),
                                  .attrs = std::move(attrs),
                                  .infer = infer,
                                  .draw = draw});
  };
  const AttrDef dtype = {"dtype", AttrKind::DType, DType::I64}, seed = {"seed", AttrKind::Int, 0};
  add("bernoulli", "1 with the probability x, or else 0.", {"x"}, {}, like_first_float,
      by_drawing<bernoulli_of>);
  add("randint", "Integers from `low` up to, but not including, `high`.", {},
      {{"low", AttrKind::Int}, {"high", AttrKind::Int}, {"shape", AttrKind::Ints}, dtype, seed},
      infer_randint, by_drawing<randint_of>)
      .attr_operands = {"shape"};
  add("randperm", "The numbers below `n`, shuffled.", {}, {{"n", AttrKind::Int}, dtype, seed}, infer_randperm,
      by_drawing<randperm_of>);
  add("multinomial", "Indices into each row, whose elements weigh their chances.", {"x"},
      {{"num_samples", AttrKind::Int, 1}, {"replacement", AttrKind::Bool, false}}, infer_multinomial,
      by_drawing<multinomial_of>)
      .attr_operands = {"num_samples"};
  add("gumbel_softmax",
      "The softmax of x plus Gumbel noise, over the temperature. With `hard` its largest is 1 and the rest "
      "0, but its gradient is the same.",
      {"x"},
      {{"temperature", AttrKind::Float, 1.0}, {"hard", AttrKind::Bool, false}, {"axis", AttrKind::Int, -1}},
      infer_gumbel_softmax, by_drawing<gumbel_softmax_of>);
  add("exponential", "Waiting times at the rate `lam`, in x's type.", {"x"}, {{"lam", AttrKind::Float, 1.0}},
      infer_exponential, by_drawing<exponential_of>);
  add("poisson", "Counts with the mean x.", {"x"}, {}, like_first_float, by_drawing<variates_of>);
  add("standard_gamma", "Gamma variates of the shape x.", {"x"}, {}, like_first_float,
      by_drawing<variates_of>);
  add("binomial", "The successes among `count` trials.", {"count", "probability"}, {}, infer_binomial,
      by_drawing<variates_of>);
  ops.push_back({
      .name = "variates",
      .summary = "What `poisson`, `standard_gamma` or `binomial` gives, as the quantiles of `shares`. Not a "
                 "Paddle op.",
      .operands = {"shares", "first", "second?"},
      .attrs = {{"distribution", AttrKind::String}},
      .traits = kRunsOnHost | kStopsGradient,
      .infer = infer_variates,
      .rule = Rule::elementwise,
      .examples = {R"(f32[$a, $b] in 0..1, f32[$b] in 1..9 {distribution = "poisson"})"},
  });
}

}  // namespace pirogue
