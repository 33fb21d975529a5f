// Gradients and losses.

#include "ir/gradients/gradients.h"
#include "ir/ops/support.h"

namespace pirogue {
namespace {

Types infer_grad(const Signature& op) {
  Types gradients;
  for (int i = 0; i < op.operand_count(); ++i) {
    require_domain(op, i, Domain::Float);
    if (i > 0) gradients.push_back({op.operand(i).dtype, op.operand(i).shape});
  }
  require_count(op, 0, 1, "the loss");
  if (gradients.empty()) fail("it needs a value to take the gradient by");
  return gradients;
}

Types infer_pullback(const Signature& op) {
  Types gradients;
  for (int i = 0; i < op.operand_count(); ++i) {
    require_domain(op, i, Domain::Float);
    if (i > 1) gradients.push_back({op.operand(i).dtype, op.operand(i).shape});
  }
  if (!compatible(op.operand(0).shape, op.operand(1).shape))
    fail("y is {}, but its gradient is {}", to_string(op.operand(0)), to_string(op.operand(1)));
  return gradients;
}

Types infer_cross_entropy(const Signature& op) {
  require_domain(op, 0, Domain::Float);
  const Type& logits = op.operand(0);
  if (logits.rank() == 0) fail("the logits need a dim of classes, but are {}", to_string(logits));
  const int axis = axis_of(op);
  Type loss{logits.dtype, logits.shape};
  loss.shape[axis] = 1;
  Shape labels = op.attrs.flag("soft_label") ? logits.shape : loss.shape;
  require_domain(op, 1, op.attrs.flag("soft_label") ? Domain::Float : Domain::Index);
  if (!op.attrs.flag("soft_label") && op.operand(1).rank() < logits.rank())
    labels.erase(labels.begin() + axis);
  if (!compatible(labels, op.operand(1).shape))
    fail("the labels must have the shape {}, but are {}", shape_string(labels), to_string(op.operand(1)));
  return {logits, loss};
}

// Three numbers a row are all that ranks with a part of the classes exchange: the largest logit, the sum of
// the exponentials, and the label's logit.
Values expand_cross_entropy(Emitter& emitter, const Signature& op, const Values& operands) {
  const int axis = axis_of(op);
  const Term logits = Term(emitter, operands[0]).widened(), labels(emitter, operands[1]);
  const bool uses_softmax = op.attrs.flag("use_softmax");
  const Term log_total = uses_softmax ? logits.reduced("logsumexp", {axis}) : Term();
  const auto surprise = [&](Term values) { return uses_softmax ? log_total - values : -values.op("log"); };
  Term loss;
  if (op.attrs.flag("soft_label")) {
    const Term weights = labels.cast(logits.dtype());
    loss = where_positive(weights.op("abs"), weights * surprise(logits)).reduced("sum", {axis});
  } else {
    const Term given = labels.cast(DType::I64).reshaped(op.result(1).shape);
    const Term counts =
        given.with("not_equal", {given.scalar(static_cast<double>(op.attrs.integer("ignore_index")))});
    // A negative label must be refused as one beyond the classes is, and not count from the end.
    const Term beyond = given.scalar(static_cast<double>(logits.shape()[axis]));
    const Term places = where(counts, where(less(given, given.scalar(0)), given - beyond, given));
    loss = where(counts, surprise(logits.with("take_along_axis", {places}, {{"axis", axis}})));
  }
  const DType dtype = op.operand(0).dtype;
  return ids_of({(uses_softmax ? (logits - log_total).op("exp") : logits).cast(dtype), loss.cast(dtype)});
}

Types infer_squared_norm(const Signature& op) {
  require_domain(op, 0, Domain::Float);
  return {{op.operand(0).dtype, {1}}};
}

Values expand_squared_norm(Emitter& emitter, const Signature& op, const Values& operands) {
  return {Term(emitter, operands[0])
              .widened()
              .op("square")
              .op("sum")
              .cast(op.operand(0).dtype)
              .reshaped({1})
              .id()};
}

}  // namespace

void declare_training_ops(OpDefs& ops) {
  ops.push_back({
      .name = "grad",
      .summary =
          "The [gradient](training.md#gradients) of `loss`, a float of one element, by each of the values "
          "after it. Not a Paddle op.",
      .operands = {"loss", "values*"},
      .kind = OpKind::Grad,
      .infer = infer_grad,
  });
  ops.push_back({
      .name = "pullback",
      .summary = "As `grad`, for a loss that is known only by its gradient by y. Paddle's `*_grad` ops "
                 "become this. Not a Paddle op.",
      .operands = {"y", "y_grad", "values*"},
      .kind = OpKind::Grad,
      .infer = infer_pullback,
  });
  ops.push_back({
      .name = "stop_gradient",
      .summary = "x, which counts as a constant when a gradient is taken. Not a Paddle op.",
      .operands = {"x"},
      .traits = kExpandsAfterGradient | kStopsGradient,
      .infer = [](const Signature& op) { return Types{op.operand(0)}; },
      .expand = [](Emitter&, const Signature&, const Values& operands) { return operands; },
      .examples = {"f32[$a, $b]"},
  });
  ops.push_back({
      .name = "cross_entropy_with_softmax",
      .summary =
          "The softmax of the logits along `axis`, and the cross-entropy of each row, with that dim as 1. A "
          "label is a class, whose row has no loss if it is `ignore_index`; or with `soft_label`, a weight "
          "for "
          "each class. Without `use_softmax` the logits are probabilities.",
      .operands = {"input", "label"},
      .attrs = {{"soft_label", AttrKind::Bool, false},
                {"use_softmax", AttrKind::Bool, true},
                {"numeric_stable_mode", AttrKind::Bool, true},
                {"ignore_index", AttrKind::Int, -100},
                {"axis", AttrKind::Int, -1}},
      .traits = kExpandsAfterGradient,
      .infer = infer_cross_entropy,
      .expand = expand_cross_entropy,
      .gradient = gradients::of_cross_entropy,
      .index_limit = [](const Signature& op, int) { return std::optional(op.operand(0).shape[axis_of(op)]); },
      .examples = {"f32[$a, $v], i64[$a, 1] in 0..$v",
                   "f32[$a, 5, $b], i64[$a, 1, $b] in 0..5 {axis = 1, ignore_index = 2}",
                   "f32[$a, $v], f32[$a, $v] in 0..1 {soft_label = true}"},
  });
  ops.push_back({
      .name = "squared_l2_norm",
      .summary = "The sum of the squares, as a list of one.",
      .operands = {"x"},
      .infer = infer_squared_norm,
      .expand = expand_squared_norm,
      .examples = {"f32[$a, $b]"},
  });
}

}  // namespace pirogue
