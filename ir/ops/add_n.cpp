// The sum of any number of dense tensors and selected rows.

#include "ir/gradients/gradients.h"
#include "ir/ops/support.h"

namespace pirogue {
namespace {

bool is_dense(const Type& type) { return type.kind == ValueKind::Dense; }

// Selected rows that hold no rows need not fit the others, so only the kernel can check their shapes.
Type sum_of_selected_rows(const Signature& op) {
  Type result = op.operand(0);
  for (const std::optional<Type>& type : op.operands) {
    if (type->rank() > result.rank()) result = *type;
    for (int dim = 0; dim < result.rank() && type->rank() == result.rank(); ++dim) {
      if (type->shape[dim] != result.shape[dim]) result.shape[dim] = kDynamic;
    }
  }
  return result;
}

Types infer_add_n(const Signature& op) {
  std::optional<Type> result;
  for (int i = 0; i < op.operand_count(); ++i) {
    const Type& type = op.operand(i);
    if (type.kind == ValueKind::List) fail("it cannot add {}", to_string(type));
    require_same_dtype(op, 0, i);
    if (!is_dense(type)) continue;
    // Paddle passes over empty tensors that come before all others.
    if (!result || (result->size() == 0 && !compatible(result->shape, type.shape))) result = type;
    if (!compatible(result->shape, type.shape)) {
      fail("operand {} is {}, but those before it are {}: they do not broadcast", i, to_string(type),
           to_string(*result));
    }
    for (int dim = 0; dim < type.rank(); ++dim) {
      if (result->shape[dim] == kDynamic) result->shape[dim] = type.shape[dim];
    }
  }
  if (!result) return {sum_of_selected_rows(op)};
  const Ints& origin = op.attrs.ints("origin");
  if (!origin.empty() && origin.size() != result->shape.size())
    fail("its origin does not fit {}", to_string(*result));
  result->lod = op.operand(0).lod;
  return {*result};
}

Values expand_add_n(Emitter& emitter, const Signature& op, const Values& operands) {
  const Shape shape = infer_add_n(op)[0].shape;
  Values terms;
  for (int i = 0; i < op.operand_count(); ++i) {
    if (op.operand(i).shape == shape) terms.push_back(operands[i]);
  }
  return terms.size() == operands.size() ? Values{} : Values{emitter.emit("add_n", terms)};
}

// Every rank has all the selected rows, and adds those that fall in its box.
Rule add_n_rule(const Signature& op) {
  if (!op.attrs.ints("origin").empty()) return Rule::whole(op);
  Rule rule = Rule::elementwise(op);
  std::vector<int> dense;
  for (int i = 0; i < op.operand_count(); ++i) {
    if (is_dense(op.operand(i)) && op.operand(i).shape == op.result().shape) {
      dense.push_back(i);
    } else {
      rule.operands[i] = TensorFactors(op.operand(i).rank());
    }
  }
  if (dense.size() == op.operands.size()) {
    if (op.result().dtype != DType::Bool) rule.linear = {dense};
    return rule;
  }
  rule.localize = [shape = op.result().shape](LocalOp& local) {
    Ints origin;
    for (const Range& range : local.results[0]) origin.push_back(range.begin);
    local.attrs.set("origin", origin);
    local.attrs.set("global_shape", shape);
  };
  return rule;
}

}  // namespace

void declare_add_n_ops(OpDefs& ops) {
  ops.push_back({
      .name = "add_n",
      .summary =
          "The sum of operands of one shape. It is selected rows if all of them are: in their order if no "
          "row repeats, or else merged and ascending. A rank whose dense operands are a box of "
          "`global_shape` from `origin` on adds what the selected rows have in that box.",
      .operands = {"inputs*"},
      .attrs = {{"origin", AttrKind::Ints, Ints{}}, {"global_shape", AttrKind::Ints, Ints{}}},
      .traits = kUpdatesFirstOperand,
      .infer = infer_add_n,
      .rule = add_n_rule,
      .expand = expand_add_n,
      .gradient = gradients::unchanged,
      .examples = {"f32[$a, $b], f32[$a, $b], f32[$a, $b]", "i32[$a]", "f32[0], f32[$a, $b], f32[$a, $b]"},
  });
}

}  // namespace pirogue
