// Reductions over a list of dims.

#include "ir/ops/reduce.h"

#include <cmath>
#include <limits>

#include "ir/gradients/gradients.h"
#include "ir/ops/channels_last.h"
#include "ir/ops/support.h"

namespace pirogue {

namespace {

// Some ops have a flag that overrides `axis`.
bool reduces_all(const Signature& op) { return op.attrs.has("reduce_all") && op.attrs.flag("reduce_all"); }

}  // namespace

std::vector<bool> reduced_dims(const Signature& op) {
  const int rank = op.operand(0).rank();
  const Ints& axes = op.attrs.ints("axis");
  const bool all = axes.empty() || reduces_all(op);
  std::vector<bool> reduced(std::max(rank, 1), all);
  for (const int64_t axis : axes) reduced[wrap_axis(axis, std::max(rank, 1))] = true;
  reduced.resize(rank);
  return reduced;
}

namespace {

Shape reduced_shape(const Signature& op) {
  const Shape& x = op.operand(0).shape;
  const bool keep = op.attrs.flag("keepdim");
  if (op.is_runtime("axis")) {
    const size_t listed = op.attrs.ints("axis").size();
    const size_t dropped = listed == 0 || reduces_all(op) ? x.size() : std::min(listed, x.size());
    return Shape(keep ? x.size() : x.size() - dropped, kDynamic);
  }
  const std::vector<bool> reduced = reduced_dims(op);
  Shape shape;
  for (size_t dim = 0; dim < x.size(); ++dim) {
    if (!reduced[dim] || keep) shape.push_back(reduced[dim] ? 1 : x[dim]);
  }
  return shape;
}

// How many elements go into each element of the result.
int64_t reduced_count(const Signature& op) {
  const std::vector<bool> reduced = reduced_dims(op);
  Shape sizes;
  for (size_t dim = 0; dim < reduced.size(); ++dim) {
    if (reduced[dim]) sizes.push_back(op.operand(0).shape[dim]);
  }
  return element_count(sizes);
}

template <Domain kDomain>
Types infer_reduction(const Signature& op) {
  require_domain(op, 0, kDomain);
  return {{op.operand(0).dtype, reduced_shape(op)}};
}

Types infer_extreme(const Signature& op) {
  Types results = infer_reduction<Domain::Real>(op);
  if (!op.is_runtime("axis") && reduced_count(op) == 0 && results[0].size() > 0) {
    fail("{} has no elements along the axes {}", to_string(op.operand(0)),
         list_string(op.attrs.ints("axis")));
  }
  return results;
}

Types infer_sum(const Signature& op) {
  Types results = infer_reduction<Domain::Any>(op);
  DType& dtype = results[0].dtype;
  if (!op.attrs.string("dtype").empty()) {
    dtype = op.attrs.dtype("dtype");
  } else if (dtype == DType::Bool || dtype == DType::I32) {
    dtype = DType::I64;
  }
  return results;
}

Types infer_logical(const Signature& op) {
  return {{DType::Bool, infer_reduction<Domain::Any>(op)[0].shape}};
}

Rule reduction_rule(const Signature& op, Reduction reduction, FactorKind kind = FactorKind::Reduced) {
  reduction = reduction_for(reduction, op.result().dtype);
  Rule rule = Rule::whole(op);
  const std::vector<bool> reduced = reduced_dims(op);
  const bool keep = op.attrs.flag("keepdim");
  for (size_t dim = 0, out = 0; dim < reduced.size(); ++dim) {
    const int factor = rule.add_factor(op.operand(0).shape[dim], reduced[dim] ? kind : FactorKind::Parallel);
    rule.factors[factor].reduction = reduction;
    rule.operands[0][dim] = {factor};
    if (!reduced[dim]) rule.results[0][out] = {factor};
    if (!reduced[dim] || keep) ++out;
  }
  return rule;
}

template <Reduction kReduction>
Rule plain_rule(const Signature& op) {
  Rule rule = reduction_rule(op, kReduction);
  mark_as_combining(rule, op, kReduction, {0});
  return rule;
}

Rule sum_rule(const Signature& op) {
  Rule rule = reduction_rule(op, Reduction::Sum);
  if (op.result().dtype == op.operand(0).dtype && op.result().dtype != DType::Bool) rule.linear = {{0}};
  return rule;
}

Rule mean_rule(const Signature& op) {
  const int64_t count = reduced_count(op);
  // The rounded means of parts do not add up, nor do zeros to the NaN that is the mean of nothing.
  if (count == 0 || !(is_float(op.result().dtype) || is_complex(op.result().dtype))) {
    return reduction_rule(op, Reduction::Sum, FactorKind::Whole);
  }
  Rule rule = sum_rule(op);
  if (op.attrs.integer("count") > 0) return rule;
  rule.localize = [count, reduced = reduced_dims(op)](LocalOp& local) {
    int64_t held = 1;
    for (size_t dim = 0; dim < reduced.size(); ++dim)
      held *= reduced[dim] ? local.operand_boxes[0][dim].size() : 1;
    if (held != count) local.attrs.set("count", count);
  };
  return rule;
}

Attrs axes_of(const Signature& op) {
  return {{"axis", reduces_all(op) ? Ints{} : op.attrs.ints("axis")}, {"keepdim", op.attrs.flag("keepdim")}};
}

// The elements are cast before they are added.
Values expand_sum(Emitter& emitter, const Signature& op, const Values& operands) {
  const DType dtype = infer_sum(op)[0].dtype;
  if (dtype == DType::Bool) return {emitter.emit("any", operands, axes_of(op))};
  if (dtype == op.operand(0).dtype) return {};
  return {emitter.emit("sum", {cast_to(emitter, operands[0], dtype)}, op.attrs)};
}

Values expand_logical(Emitter& emitter, const Signature& op, const Values& operands) {
  if (op.operand(0).dtype == DType::Bool) return {};
  return {emitter.emit(op.def->name, {cast_to(emitter, operands[0], DType::Bool)}, op.attrs)};
}

Values expand_alias(Emitter& emitter, const Signature& op, const Values& operands) {
  return {emitter.emit(op.def->name.substr(1), operands, op.attrs)};
}

Values expand_logsumexp(Emitter& emitter, const Signature& op, const Values& operands) {
  const DType dtype = op.operand(0).dtype;
  const ValueId x = cast_to(emitter, operands[0], accumulator_of(dtype));
  Attrs axes = axes_of(op);
  axes.set("keepdim", true);
  // An infinite shift would give NaN where the answer is infinite.
  const double limit =
      dtype == DType::F64 ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
  const ValueId shift = reduced_count(op) == 0 ? emitter.scalar(0.0, accumulator_of(dtype))
                                               : emitter.emit("clip", {emitter.emit("max", {x}, axes)},
                                                              {{"min", -limit}, {"max", limit}});
  const ValueId fixed = emitter.emit("stop_gradient", {shift});  // any shift gives the same
  const ValueId terms = emitter.emit("exp", {emitter.emit("subtract", {x, fixed})});
  const ValueId result =
      emitter.emit("add", {emitter.emit("log", {emitter.emit("sum", {terms}, axes)}), fixed});
  return {cast_to(emitter, reshape_to(emitter, result, reduced_shape(op)), dtype)};
}

// A p_norm with the attributes that the other reductions have.
Signature norm_as_reduction(Signature op) {
  op.attrs.set("axis", op.attrs.flag("asvector") ? Ints{} : Ints{op.attrs.integer("axis")});
  return op;
}

Values expand_p_norm(Emitter& emitter, const Signature& op, const Values& operands) {
  const Signature reduction = norm_as_reduction(op);
  const Attrs axes = axes_of(reduction);
  const DType dtype = op.operand(0).dtype;
  const double p = op.attrs.number("porder");
  const ValueId size = emitter.emit("abs", {cast_to(emitter, operands[0], accumulator_of(dtype))});
  ValueId norm = kNoValue;
  if (p == 1 || reduced_count(reduction) == 0) {
    norm = emitter.emit("sum", {size}, axes);
  } else if (std::isinf(p)) {
    norm = emitter.emit(p > 0 ? "max" : "min", {size}, axes);
  } else if (p == 0) {
    norm = emitter.emit("sum", {cast_to(emitter, size, DType::Bool)}, axes);
  } else {
    const ValueId total = emitter.emit("sum", {emitter.emit("pow", {size}, {{"y", p}})}, axes);
    norm = emitter.emit("pow", {total}, {{"y", 1 / p}});
  }
  return {cast_to(emitter, norm, dtype)};
}

OpDef& add_reduction(OpDefs& ops, const char* name, const char* summary, Types (*infer)(const Signature&),
                     Rule (*rule)(const Signature&), const std::string& dtype = "f32") {
  return ops.emplace_back(OpDef{
      .name = name,
      .summary = std::string(summary) + " over the dims in `axis`, or over all if it is empty.",
      .operands = {"x"},
      .attrs = {{"axis", AttrKind::Ints, Ints{}}, {"keepdim", AttrKind::Bool, false}},
      .attr_operands = {"axis"},
      .infer = infer,
      .rule = rule,
      .channels_last = ChannelsLast::WithFirst,
      .to_channels_last = move_axis,
      .examples = {dtype + "[$a, $b, $c] {axis = [1]}",
                   dtype + "[$a, $b, $c] {axis = [0, -1], keepdim = true}", dtype + "[$a, $b]"},
  });
}

}  // namespace

void declare_reduce_ops(OpDefs& ops) {
  OpDef& sum = add_reduction(ops, "sum", "The sum", infer_sum, sum_rule);
  sum.summary += " x is first cast to `dtype`; with none, bool and i32 become i64.";
  sum.attrs.insert(sum.attrs.begin() + 1, {"dtype", AttrKind::DType, ""});
  sum.expand = expand_sum;
  sum.gradient = gradients::of_sum;
  sum.examples.push_back("i32[$a, $b] {axis = [0]}");

  OpDef& mean = add_reduction(ops, "mean", "The mean", infer_reduction<Domain::Any>, mean_rule);
  mean.summary += " A rank that holds part of those dims divides by the global `count`.";
  mean.attrs.push_back({"count", AttrKind::Int, 0});
  mean.gradient = gradients::of_mean;
  mean.in_half = InHalf::WithOperands;

  const AttrDef reduce_all = {"reduce_all", AttrKind::Bool, false};
  add_reduction(ops, "prod", "The product", infer_reduction<Domain::Any>, plain_rule<Reduction::Prod>)
      .attrs.push_back(reduce_all);
  ops.back().gradient = gradients::of_prod;
  add_reduction(ops, "max", "The largest element", infer_extreme, plain_rule<Reduction::Max>).gradient =
      gradients::of_extreme;
  add_reduction(ops, "min", "The smallest element", infer_extreme, plain_rule<Reduction::Min>).gradient =
      gradients::of_extreme;
  add_reduction(ops, "amax", "The largest element", infer_extreme, nullptr).expand = expand_alias;
  add_reduction(ops, "amin", "The smallest element", infer_extreme, nullptr).expand = expand_alias;
  add_reduction(ops, "all", "Whether no element is zero", infer_logical, plain_rule<Reduction::And>, "bool")
      .expand = expand_logical;
  add_reduction(ops, "any", "Whether some element is not zero", infer_logical, plain_rule<Reduction::Or>,
                "bool")
      .expand = expand_logical;

  OpDef& logsumexp =
      add_reduction(ops, "logsumexp", "log(sum(exp(x)))", infer_reduction<Domain::Float>, nullptr);
  logsumexp.attrs.push_back(reduce_all);
  logsumexp.expand = expand_logsumexp;

  ops.push_back({
      .name = "p_norm",
      .summary = "The norm of order `porder` along `axis`, or with `asvector` of all elements.",
      .operands = {"x"},
      .attrs = {{"porder", AttrKind::Float, 2.0},
                {"axis", AttrKind::Int, -1},
                {"epsilon", AttrKind::Float, 1e-12},
                {"keepdim", AttrKind::Bool, false},
                {"asvector", AttrKind::Bool, false}},
      .traits = kExpandsAfterGradient,
      .infer = [](const Signature& op) { return infer_reduction<Domain::Float>(norm_as_reduction(op)); },
      .expand = expand_p_norm,
      .gradient = gradients::of_p_norm,
      .examples = {"f32[$a, $b]", "f32[$a, $b] {porder = 1.0, asvector = true, keepdim = true}"},
  });
}

}  // namespace pirogue
