// The ops whose elements the emitter can read, so that they can stand for attributes.

#include "ir/ops/numbers.h"
#include "ir/ops/support.h"

namespace pirogue {
namespace {

Types infer_full(const Signature& op) {
  require_fit(op, "value", op.attrs.dtype("dtype"));
  return {{op.attrs.dtype("dtype"), shape_from(op.attrs.ints("shape"))}};
}

Rule full_rule(const Signature& op) {
  if (op.is_runtime("shape")) return Rule::whole(op);
  Rule rule = Rule::elementwise(op);
  rule.localize = [](LocalOp& local) { local.attrs.set("shape", shape_of(local.results[0])); };
  return rule;
}

Types infer_full_int_array(const Signature& op) {
  if (op.is_runtime("value")) fail("its value must be constant");
  require_fit(op, "value", op.attrs.dtype("dtype"));
  return {{op.attrs.dtype("dtype"), {static_cast<int64_t>(op.attrs.ints("value").size())}}};
}

}  // namespace

void declare_constant_ops(OpDefs& ops) {
  ops.push_back({
      .name = "constant",
      .summary = "A tensor written out in the program.",
      .attrs = {{"value", AttrKind::Tensor}},
      .traits = kConstant | kNeverFails,
      .infer = [](const Signature& op) { return Types{type_of(op.attrs.tensor("value"))}; },
      .examples = {"{value = dense<f32[2, 3]>[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]}"},
  });
  ops.push_back({
      .name = "full",
      .summary = "A tensor with one value everywhere. A float type rounds it; an integer type drops its "
                 "fraction, and must hold the rest.",
      .attrs = {{"shape", AttrKind::Ints},
                {"value", AttrKind::Scalar},
                {"dtype", AttrKind::DType, DType::F32}},
      .attr_operands = {"shape", "value"},
      .traits = kRuleTakesRuntimeAttrs | kConstant | kNeverFails,
      .infer = infer_full,
      .rule = full_rule,
      .examples = {"{shape = [$a, $b], value = 1.5}", "{shape = [$a], value = 7, dtype = \"i64\"}"},
  });
  ops.push_back({
      .name = "full_int_array",
      .summary = "A list of integers, as PIR passes shapes and axes.",
      .attrs = {{"value", AttrKind::Ints}, {"dtype", AttrKind::DType, DType::I64}},
      .traits = kConstant,
      .infer = infer_full_int_array,
      .examples = {"{value = [$a, 2, $b]}"},
  });
}

}  // namespace pirogue
