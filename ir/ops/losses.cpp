// Paddle's losses, other than cross-entropy with its softmax.

#include "ir/ops/formula.h"

namespace pirogue {
namespace {

bool is_reduced(const Signature& op) {
  const std::string& reduction = op.attrs.string("reduction");
  if (reduction != "none" && reduction != "sum" && reduction != "mean" &&
      (reduction != "batchmean" || op.has(2) || op.attrs.has("ignore_index")))
    fail("there is no reduction '{}'", reduction);
  return reduction != "none";
}

Term bce_of(const Terms& x, const Signature& /*op*/) {
  const Term fixed = x[0].op("stop_gradient");
  const auto logarithm = [](Term chance) { return chance.op("log").with("maximum", {chance.scalar(-100)}); };
  // The last term is zero, and gives x a gradient that stays finite at 0 and 1.
  const Term slope =
      (fixed - x[1].op("stop_gradient")) / (fixed * (1 - fixed)).with("maximum", {fixed.scalar(1e-12)});
  return (x[1] - 1) * logarithm(1 - fixed) - x[1] * logarithm(fixed) + (x[0] - fixed) * slope;
}

Term log_loss_of(const Terms& x, const Signature& op) {
  const double epsilon = op.attrs.number("epsilon");
  return (x[1] - 1) * ((1 - x[0]) + epsilon).op("log") - x[1] * (x[0] + epsilon).op("log");
}

Term huber_of(const Terms& x, const Signature& op) {
  const double delta = op.attrs.number("delta");
  const Term gap = (x[1] - x[0]).op("abs");
  return where(less(gap, gap.scalar(delta)), gap * gap * 0.5, (gap - delta / 2) * delta);
}

Term kldiv_of(const Terms& x, const Signature& op) {
  const Term counts = x[1].with("less_equal", {x[1].scalar(0)}).op("logical_not");
  const Term terms = op.attrs.flag("log_target")
                         ? x[1].op("exp") * (x[1] - x[0])
                         : where(counts, x[1] * (where(counts, x[1], x[1].scalar(1)).op("log") - x[0]));
  const std::string& reduction = op.attrs.string("reduction");
  if (reduction != "batchmean") return reduction == "none" ? terms : terms.op(reduction);
  return terms.op("sum") / static_cast<double>(x[0].rank() > 0 ? std::max<int64_t>(x[0].shape()[0], 1) : 1);
}

Types infer_sigmoid_cross_entropy(const Signature& op) {
  if (op.has(2)) fail("pos_weight is unsupported, since its meaning depends on Paddle's release");
  return like_first_float(op);
}

Term sigmoid_cross_entropy_of(const Terms& x, const Signature& op) {
  const Term counts =
      x[1].with("not_equal", {x[1].scalar(static_cast<double>(op.attrs.integer("ignore_index")))});
  const Term terms = where(counts, -(-x[0]).op("logsigmoid") - x[0] * x[1]);
  if (!op.attrs.flag("normalize")) return terms;
  const Term count = counts.cast(x[0].dtype()).op("sum");
  return terms / count.with("maximum", {count.scalar(1e-5)});
}

Types infer_nll(const Signature& op) {
  require_like_floats(op, 1);
  require_domain(op, 1, Domain::Index);
  const Type& x = op.operand(0);
  if (x.rank() < 2 || !compatible(without_dim(x.shape, 1), op.operand(1).shape))
    fail("the labels {} do not fit {}", to_string(op.operand(1)), to_string(x));
  if (op.has(2)) {
    require_same_dtype(op, 0, 2);
    require_rank(op, 2, 1);
    merge_dims(op.operand(2).shape[0], x.shape[1], "the numbers of weights and of classes");
  }
  return {{x.dtype, is_reduced(op) ? Shape{} : op.operand(1).shape}, {x.dtype, {}}};
}

Terms nll_of(const Terms& x, const Signature& op) {
  const Term counts =
      x[1].with("not_equal", {x[1].scalar(static_cast<double>(op.attrs.integer("ignore_index")))});
  const Term labels = checked_within(where(counts, x[1]), x[0].shape()[1]);
  const Term picked = x[0].with("take_along_axis", {labels.op("unsqueeze", {{"axis", 1}})}, {{"axis", 1}})
                          .reshaped(x[1].shape());
  const Term weights =
      x[2] ? labels.with("embedding", {x[2].reshaped({x[2].shape()[0], 1})}).reshaped(x[1].shape())
           : x[0].scalar(1);
  const Term terms = where(counts, -picked * weights), total = where(counts, weights).op("sum");
  const std::string& reduction = op.attrs.string("reduction");
  if (reduction == "none") return {terms, x[0].zeros({})};
  return {reduction == "sum" ? terms.op("sum")
                             : terms.op("sum") / where(equal(total, total.scalar(0)), total.scalar(1), total),
          total};
}

Term label_smooth_of(const Terms& x, const Signature& op) {
  const double epsilon = op.attrs.number("epsilon");
  const Term kept = x[0] * (1 - epsilon);
  const int64_t classes = x[0].shape()[wrap_axis(-1, x[0].rank())];
  return x[1] ? kept + x[1].reshaped({classes}) * epsilon : kept + epsilon / static_cast<double>(classes);
}

}  // namespace

void declare_losses_ops(OpDefs& ops) {
  const AttrDef reduction = {"reduction", AttrKind::String, "mean"},
                ignore_index = {"ignore_index", AttrKind::Int, -100};
  ops.push_back({
      .name = "bce_loss",
      .summary = "The cross-entropy of chances x with labels from 0 to 1. Each logarithm stops at -100.",
      .operands = {"x", "label"},
      .infer = like_first_float,
      .expand = by_wide_formula<bce_of>,
      .examples = {"f32[$a, $b] in 0..1, f32[$a, $b] in 0..1"},
  });
  ops.push_back({
      .name = "log_loss",
      .summary = "The same, with `epsilon` added before each logarithm.",
      .operands = {"x", "label"},
      .attrs = {{"epsilon", AttrKind::Float}},
      .infer = like_first_float,
      .expand = by_wide_formula<log_loss_of>,
      .examples = {"f32[$a, 1] in 0..1, f32[$a, 1] in 0..1 {epsilon = 0.1}"},
  });
  ops.push_back({
      .name = "huber_loss",
      .summary = "Half the square of the difference up to `delta`, and a straight line beyond.",
      .operands = {"x", "label"},
      .attrs = {{"delta", AttrKind::Float}},
      .infer = like_first_float,
      .expand = by_wide_formula<huber_of>,
      .examples = {"f32[$a, $b], f32[$a, $b] {delta = 1.3}"},
  });
  ops.push_back({
      .name = "kldiv_loss",
      .summary = "label * (log(label) - x), and 0 where the label is not above 0; with `log_target` the "
                 "label is a logarithm. `reduction` is none, sum, mean or batchmean.",
      .operands = {"x", "label"},
      .attrs = {reduction, {"log_target", AttrKind::Bool, false}},
      .infer = [](const Signature& op) { return is_reduced(op) ? float_scalar(op) : like_first_float(op); },
      .expand = by_wide_formula<kldiv_of>,
      .examples = {"f32[$a, $b], f32[$a, $b] in 1..2",
                   "f32[$a, $b], f32[$a, $b] {reduction = \"batchmean\", log_target = true}",
                   "f32[$a], f32[$a] in 1..2 {reduction = \"none\"}"},
  });
  ops.push_back({
      .name = "sigmoid_cross_entropy_with_logits",
      .summary = "The cross-entropy of sigmoid(x). `normalize` divides by how many labels are not "
                 "`ignore_index`. `pos_weight` is unsupported.",
      .operands = {"x", "label", "pos_weight?"},
      .attrs = {{"normalize", AttrKind::Bool, false}, ignore_index},
      .infer = infer_sigmoid_cross_entropy,
      .expand = by_wide_formula<sigmoid_cross_entropy_of>,
      .examples = {"f32[$a, $b], f32[$a, $b] in 0..1 {normalize = true}", "f32[$a, $b], f32[$a, $b] in 0..1"},
  });
  ops.push_back({
      .name = "nll_loss",
      .summary = "Minus the element along dim 1 that each label names, times its class's weight. A mean is "
                 "by the total weight, which is the second result.",
      .operands = {"x", "label", "weight?"},
      .attrs = {ignore_index, reduction},
      .infer = infer_nll,
      .expand = by_wide_formula<nll_of>,
      .examples = {"f32[$a, 4], i64[$a] in 0..4, f32[4] in 1..2 {ignore_index = 2}",
                   "f32[$a, $c, 2, $b], i64[$a, 2, $b] in 0..$c {reduction = \"sum\"}",
                   "f32[$a, $c], i64[$a] in 0..$c {reduction = \"none\"}"},
  });
  ops.push_back({
      .name = "label_smooth",
      .summary =
          "(1 - epsilon) * label + epsilon * prior, which is even over the last dim unless it is given.",
      .operands = {"label", "prior?"},
      .attrs = {{"epsilon", AttrKind::Float, 0.0}},
      .infer = like_first_float,
      .expand = by_wide_formula<label_smooth_of>,
      .examples = {"f32[$a, $b] {epsilon = 0.1}", "f32[$a, $b], f32[1, $b] {epsilon = 0.1}"},
  });
}

}  // namespace pirogue
