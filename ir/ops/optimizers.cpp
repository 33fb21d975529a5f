// One step of an optimiser on one parameter, with Paddle's formulas.

#include "ir/ops/optimizers.h"

#include "ir/ops/support.h"
#include "ir/term.h"

namespace pirogue {
namespace {

Types infer_step(const Signature& op) {
  const int states = op.def->updated_operands;
  if (!op.runtime_attrs.empty()) fail("its attributes must be constant");
  for (int i = 0; i < op.operand_count(); ++i) {
    if (!op.has(i)) continue;
    const std::string name = op.def->operands[i].substr(0, op.def->operands[i].find('?'));
    require_domain(op, i, Domain::Float);
    if (i > states) require_count(op, i, 1, name);
    if (i <= states && !compatible(op.operand(i).shape, op.operand(0).shape))
      fail("{} is {}, but the parameter is {}", name, to_string(op.operand(i)), to_string(op.operand(0)));
  }
  Types results;
  for (int i = 0; i < states; ++i) results.push_back(op.operand(i));
  return results;
}

Rule step_rule(const Signature& op) {
  Rule rule = Rule::elementwise(op);
  for (int i = op.def->updated_operands + 1; i < op.operand_count(); ++i) {
    if (op.has(i)) rule.operands[i] = TensorFactors(op.operand(i).rank());
  }
  return rule;
}

// An optimiser's operands, in the type that it computes in.
class StepTerms {
 public:
  StepTerms(Emitter& emitter, const Signature& op, const Values& operands)
      : op_(op), given_(terms_of(emitter, operands)) {
    given_.resize(op.def->operands.size());
  }

  Term state(int index) const { return given_[index].cast(accumulator_of(given_[0].dtype())); }
  Term number(StepOperand operand) const { return state(operand_index(*op_.def, operand)).reshaped({}); }

  Term gradient(double weight_decay) const {
    Term g = state(operand_index(*op_.def, kGradient));
    if (given_[operand_index(*op_.def, kGradientScale)]) g = g * number(kGradientScale);
    return weight_decay != 0 ? g + state(0) * weight_decay : g;
  }

  Values results(Terms next) const {
    for (size_t i = 0; i < next.size(); ++i) next[i] = next[i].cast(given_[i].dtype());
    return ids_of(next);
  }

 private:
  const Signature& op_;
  Terms given_;
};

Values expand_sgd(Emitter& emitter, const Signature& op, const Values& operands) {
  const StepTerms step(emitter, op, operands);
  return step.results(
      {step.state(0) - step.gradient(op.attrs.number("weight_decay")) * step.number(kLearningRate)});
}

Values expand_momentum(Emitter& emitter, const Signature& op, const Values& operands) {
  const StepTerms step(emitter, op, operands);
  const double mu = op.attrs.number("mu");
  const Term g = step.gradient(op.attrs.number("weight_decay"));
  const Term velocity = step.state(1) * mu + g;
  const Term direction = op.attrs.flag("use_nesterov") ? g + velocity * mu : velocity;
  return step.results({step.state(0) - direction * step.number(kLearningRate), velocity});
}

Values expand_adam(Emitter& emitter, const Signature& op, const Values& operands) {
  const StepTerms step(emitter, op, operands);
  const double beta1 = op.attrs.number("beta1"), beta2 = op.attrs.number("beta2"),
               decay = op.attrs.number("weight_decay");
  const bool is_decoupled = op.attrs.flag("decoupled");
  const Term rate = step.number(kLearningRate), g = step.gradient(is_decoupled ? 0 : decay);
  const Term first = step.state(1) * beta1 + g * (1 - beta1);
  const Term second = step.state(2) * beta2 + g * g * (1 - beta2);
  const Term correction = (1 - step.number(kSecondPower)).op("sqrt");
  const Term length = rate * correction / (1 - step.number(kFirstPower));
  const Term kept = is_decoupled && decay != 0 ? step.state(0) * (1 - rate * decay) : step.state(0);
  return step.results(
      {kept - first / (second.op("sqrt") + correction * op.attrs.number("epsilon")) * length, first, second});
}

OpDef optimizer_op(const char* name, const std::string& formula, Strings states, std::vector<AttrDef> attrs,
                   Values (*expand)(Emitter&, const Signature&, const Values&), Strings examples) {
  Strings operands = states;
  operands.insert(operands.end(), {"grad", "learning_rate", "grad_scale?"});
  attrs.push_back({"weight_decay", AttrKind::Float, 0.0});
  return {
      .name = name,
      .summary = formula +
                 " g is grad * grad_scale + weight_decay * param. It gives the new values of the operands "
                 "before `grad`. Not a Paddle op.",
      .operands = std::move(operands),
      .attrs = std::move(attrs),
      .traits = kOptimizer | kExpandsLate | kUpdatesFirstOperand,
      .infer = infer_step,
      .rule = step_rule,
      .expand = expand,
      .updated_operands = static_cast<int>(states.size()),
      .examples = std::move(examples),
  };
}

}  // namespace

int operand_index(const OpDef& optimizer, StepOperand operand) {
  return optimizer.updated_operands + operand;
}

StepSettings step_settings(const Signature& op) {
  const auto number = [&](std::string_view name) { return op.attrs.has(name) ? op.attrs.number(name) : 0; };
  const auto flag = [&](std::string_view name) { return op.attrs.has(name) && op.attrs.flag(name); };
  const bool is_adam = op.attrs.has("beta1");
  return {.beta1 = number(is_adam ? "beta1" : "mu"),
          .beta2 = number("beta2"),
          .epsilon = number("epsilon"),
          .weight_decay = number("weight_decay"),
          .is_adam = is_adam,
          .is_decoupled = flag("decoupled"),
          .nesterov = flag("use_nesterov")};
}

bool is_step_in_f32(const Signature& op) {
  for (int i = 0; i < op.operand_count(); ++i) {
    if (op.has(i) && (op.operand(i).dtype != DType::F32 || !op.operand(i).is_static())) return false;
  }
  return op.def->has(kOptimizer);
}

void declare_optimizers_ops(OpDefs& ops) {
  ops.push_back(optimizer_op(
      "sgd_step", "param -= learning_rate * g.", {"param"}, {}, expand_sgd,
      {"f32[$a, $b], f32[$a, $b], f32[]", "f32[$a], f32[$a], f32[1], f32[] {weight_decay = 0.5}"}));
  ops.push_back(
      optimizer_op("momentum_step",
                   "velocity = mu * velocity + g, and param -= learning_rate * velocity, or with "
                   "`use_nesterov` * (g + mu * velocity).",
                   {"param", "velocity"},
                   {{"mu", AttrKind::Float, 0.9}, {"use_nesterov", AttrKind::Bool, false}}, expand_momentum,
                   {"f32[$a, $b], f32[$a, $b], f32[$a, $b], f32[]",
                    "f32[$a], f32[$a], f32[$a], f32[], f32[] {use_nesterov = true, weight_decay = 0.5}"}));
  ops.push_back(optimizer_op("adam_step",
                             "A step of Adam, where step t, from 1 on, is given the powers beta1^t and "
                             "beta2^t. If the decay is `decoupled`, as "
                             "in AdamW, it multiplies param by 1 - learning_rate * weight_decay, and is left "
                             "out of g. If `lazy`, a sparse "
                             "gradient changes only its own rows.",
                             {"param", "moment1", "moment2"},
                             {{"beta1", AttrKind::Float, 0.9},
                              {"beta2", AttrKind::Float, 0.999},
                              {"epsilon", AttrKind::Float, 1e-8},
                              {"decoupled", AttrKind::Bool, false},
                              {"lazy", AttrKind::Bool, false}},
                             expand_adam,
                             {"f32[$a, $b], f32[$a, $b], f32[$a, $b] in 1..3, f32[$a, $b], f32[], none, "
                              "f32[] in 0..1, f32[] in 0..1 {weight_decay = 0.5}",
                              "f32[$a], f32[$a], f32[$a] in 1..3, f32[$a], f32[], f32[], f32[1] in 0..1, "
                              "f32[1] in 0..1 {weight_decay = 0.5, decoupled = true}"}));
  ops.back().operands.insert(ops.back().operands.end(), {"beta1_pow", "beta2_pow"});
}

}  // namespace pirogue
