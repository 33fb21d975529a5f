// Several elementwise ops on floats as one op, which reads and writes memory once.

#include "ir/ops/elementwise_chain.h"

#include <algorithm>
#include <map>

#include "ir/ops/support.h"

namespace pirogue {
namespace {

// Whether the op makes a float of one or two floats, with only numbers for attributes.
// kernels/common/scalar_math.h has the formula of every such op.
bool is_float_formula(const OpDef& def) {
  if (!def.has(kElementwise) || def.has(kInternal) || def.operands.size() > 2) return false;
  const Type number{DType::F32, {}};
  Signature use{.def = &def};
  use.operands.assign(def.operands.size(), number);
  try {
    for (const AttrDef& attr : def.attrs) use.attrs.set(attr.name, coerce(attr, attr.fallback.value_or(0)));
    return def.infer(use) == Types{number};
  } catch (const Error&) {
    return false;
  }
}

// 0 if a chain cannot hold the op.
int input_count(std::string_view op) {
  static const auto counts = [] {
    std::map<std::string_view, int> found = {{"bias_then_scale", 1}};
    for (const OpDef& def : all_ops()) {
      if (is_float_formula(def)) found[def.name] = static_cast<int>(def.operands.size());
    }
    return found;
  }();
  const auto found = counts.find(op);
  return found == counts.end() ? 0 : found->second;
}

Types infer_chain(const Signature& op) {
  if (!op.runtime_attrs.empty()) fail("its attributes must be constant");
  Shape shape;
  const DType dtype = op.attrs.string("dtype").empty() ? op.operand(0).dtype : op.attrs.dtype("dtype");
  for (int i = 0; i < op.operand_count(); ++i) {
    require_domain(op, i, Domain::Float);
    if (op.attrs.string("dtype").empty()) require_same_dtype(op, 0, i);
    if (accumulator_of(op.operand(i).dtype) != accumulator_of(dtype))
      fail("it cannot convert {} to {}", to_string(op.operand(i).dtype), to_string(dtype));
    shape = broadcast_shapes(shape, op.operand(i).shape);
  }
  const size_t count = op.attrs.strings("ops").size();
  if (count == 0 || op.attrs.ints("inputs").size() != 2 * count ||
      op.attrs.floats("parameters").size() != 2 * count)
    fail("it needs one or more ops, with two inputs and two parameters for each");
  for (size_t i = 0; i < count; ++i) {
    const std::string& name = op.attrs.strings("ops")[i];
    if (input_count(name) == 0) fail("a chain cannot hold '{}'", name);
    for (const int which : {0, 1}) {
      const int64_t input = op.attrs.ints("inputs")[2 * i + which];
      const bool exists = input >= 0 && input < op.operand_count() + static_cast<int64_t>(i);
      if (which < input_count(name) ? !exists : input != ChainStep::kNone)
        fail("step {} ({}) cannot read value {}", i, name, input);
    }
  }
  if (!fits_in_a_chain(chain_steps(op), op.operand_count()))
    fail("it may have at most {} steps, and hold at most {} values", kMostChainSteps, kMostHeldValues);
  return {{dtype, shape}};
}

double chain_flops(const Signature& op, const LocalShapes& local) {
  double flops = 0;
  for (const std::string& name : op.attrs.strings("ops")) {
    const OpDef* def = find_op(name);
    flops += def != nullptr && def->flops != nullptr ? def->flops(op, local) : elements_of(local.results[0]);
  }
  return flops;
}

}  // namespace

std::string scalar_op_name(const OpDef& def, const Attrs& attrs) {
  return def.name == "scale" && !attrs.flag("bias_after_scale") ? "bias_then_scale" : def.name;
}

std::optional<ChainStep> as_chain_step(const OpDef& def, const Attrs& attrs) {
  if (input_count(def.name) == 0) return std::nullopt;
  ChainStep step{scalar_op_name(def, attrs)};
  for (size_t i = 0; i < std::min<size_t>(def.attrs.size(), 2); ++i) {
    if (attrs.at(def.attrs[i].name).get_if<Floats>() != nullptr) return std::nullopt;  // a complex number
    (i == 0 ? step.a : step.b) = attrs.number(def.attrs[i].name);
  }
  return step;
}

std::vector<ChainStep> chain_steps(const Signature& op) {
  const Ints& inputs = op.attrs.ints("inputs");
  const Floats& parameters = op.attrs.floats("parameters");
  std::vector<ChainStep> steps;
  for (const std::string& name : op.attrs.strings("ops")) {
    const size_t at = 2 * steps.size();
    steps.push_back({name, static_cast<int>(inputs[at]), static_cast<int>(inputs[at + 1]), parameters[at],
                     parameters[at + 1]});
  }
  return steps;
}

Attrs chain_attrs(const std::vector<ChainStep>& steps) {
  Strings ops;
  Ints inputs;
  Floats parameters;
  for (const ChainStep& step : steps) {
    ops.push_back(step.op);
    inputs.insert(inputs.end(), {step.x, step.y});
    parameters.insert(parameters.end(), {step.a, step.b});
  }
  return {{"ops", ops}, {"inputs", inputs}, {"parameters", parameters}};
}

bool is_held(const std::vector<ChainStep>& steps, int operands, int index) {
  for (size_t later = index + 2; later < steps.size(); ++later) {
    if (steps[later].x == operands + index || steps[later].y == operands + index) return true;
  }
  return false;
}

bool fits_in_a_chain(const std::vector<ChainStep>& steps, int operands) {
  if (steps.size() > kMostChainSteps) return false;
  int held = operands;
  for (int i = 0; i < static_cast<int>(steps.size()); ++i) held += is_held(steps, operands, i) ? 1 : 0;
  return held <= kMostHeldValues;
}

void declare_elementwise_chain_ops(OpDefs& ops) {
  ops.push_back({
      .name = "elementwise_chain",
      .summary =
          "The result of the last of `ops`, on operands that broadcast. Each op has two `inputs`, which "
          "number the operands and then the earlier results, with -1 for none, and two `parameters`, "
          "which are its attributes. With a `dtype` for the result, the operands may mix f32 and 16 bits.",
      .operands = {"xs*"},
      .attrs = {{"ops", AttrKind::Strings},
                {"inputs", AttrKind::Ints},
                {"parameters", AttrKind::Floats},
                {"dtype", AttrKind::DType, ""}},
      .traits = kElementwise | kInternal,
      .infer = infer_chain,
      .flops = chain_flops,
      .examples =
          {R"(f32[$a, $b], f32[$b] {ops = ["add", "sigmoid", "multiply"], inputs = [0, 1, 2, -1, 3, 2], )"
           R"(parameters = [0.0, 0.0, 0.0, 0.0, 0.0, 0.0]})",
           R"(f32[$a, 1], f32[$a, 8] {ops = ["clip", "subtract"], inputs = [1, -1, 0, 2], )"
           R"(parameters = [-1.0, 0.5, 0.0, 0.0]})"},
  });
}

}  // namespace pirogue
