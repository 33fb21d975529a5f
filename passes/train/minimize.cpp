#include "passes/train/minimize.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "ir/op_def.h"
#include "ir/states.h"
#include "ir/support/suggest.h"
#include "ir/term.h"
#include "passes/train/trained_parameters.h"

namespace pirogue {
namespace {

const Op& output_called(const Module& module, std::string_view name) {
  Strings names;
  for (const Op* fetch : ops_of(module, OpKind::Fetch)) {
    if (names.emplace_back(fetch->attrs.string("name")) == name) return *fetch;
  }
  fail("there is no output '{}' to minimize; the outputs are {}", name, list_names(names));
}

// What the steps of all parameters share.
class StepEmitter {
 public:
  StepEmitter(Emitter& emitter, const TrainOptions& options)
      : emitter_(emitter), optimizer_(options.optimizer) {
    for (const Op* state : ops_of(emitter.module(), OpKind::State))
      outer_shapes_[state->attrs.string("name")] = state->attrs.ints("outer_shape");
    rate_ = options.learning_rate_input.empty() ? number(optimizer_.lr) : input(options.learning_rate_input);
    if (!is_adam()) return;
    const Term step = Term(emitter, emit_state(emitter, "optimizer.steps", {DType::I64})) + 1;
    emitter.module().rename(step.id(), "optimizer.step");
    updates_.emplace_back("optimizer.steps", step.id());
    for (const double beta : {optimizer_.beta1, optimizer_.beta2})
      powers_.push_back(number(beta).with("elementwise_pow", {step.cast(DType::F64)}));
  }

  void clip(const Terms& gradients, double largest_norm) {
    Terms squares;
    for (const Term& gradient : gradients)
      squares.push_back(gradient.op("squared_l2_norm").cast(gradients[0].dtype()));
    const Term norm = of_all("add_n", squares).op("sqrt");
    emitter_.module().rename(norm.id(), "gradient_norm");
    emit_finite_check(emitter_, norm.id(), "the norm of the gradients");
    scale_ = norm.scalar(largest_norm) / norm.with("maximum", {norm.scalar(largest_norm)});
  }

  void step(const std::string& name, Term parameter, Term gradient) {
    using enum Optimizer::Kind;
    const Optimizer& chosen = optimizer_;
    Strings names = {name};
    if (chosen.kind == Momentum) names.push_back(name + ".velocity");
    if (is_adam()) names.insert(names.end(), {name + ".moment1", name + ".moment2"});
    Terms operands = {parameter};
    for (size_t i = 1; i < names.size(); ++i) operands.push_back(state_like(parameter, name, names[i]));
    const DType dtype = parameter.dtype();
    operands.insert(operands.end(), {gradient, as(dtype, rate_), scale_ ? as(dtype, scale_) : Term()});
    for (const Term& power : powers_) operands.push_back(as(dtype, power));

    Attrs attrs;
    if (chosen.kind == Momentum) attrs = {{"mu", chosen.momentum}, {"use_nesterov", chosen.nesterov}};
    if (is_adam())
      attrs = {{"beta1", chosen.beta1},
               {"beta2", chosen.beta2},
               {"epsilon", chosen.epsilon},
               {"decoupled", chosen.kind == AdamW},
               {"lazy", chosen.lazy}};
    attrs.set("weight_decay", chosen.weight_decay.value_or(chosen.kind == AdamW ? 0.01 : 0));
    const Values next = emitter_.emit_all(is_adam()            ? "adam_step"
                                          : chosen.kind == Sgd ? "sgd_step"
                                                               : "momentum_step",
                                          ids_of(operands), attrs);
    for (size_t i = 0; i < names.size(); ++i) {
      emitter_.module().rename(next[i], "next." + names[i]);
      updates_.emplace_back(names[i], next[i]);
    }
  }

  // Once, before the gradients, so that no step has to wait for it.
  void convert_numbers_to(DType dtype) {
    as(dtype, rate_);
    for (const Term& power : powers_) as(dtype, power);
  }

  void set_states() {
    for (const auto& [name, value] : updates_) emitter_.emit("set_state", {value}, {{"name", name}});
  }

  // The optimiser's own, which belong at the program's start.
  std::vector<Op>& states() { return states_.ops; }

 private:
  bool is_adam() const {
    return optimizer_.kind == Optimizer::Kind::Adam || optimizer_.kind == Optimizer::Kind::AdamW;
  }
  Term number(double value) const { return {emitter_, emitter_.scalar(value, DType::F64)}; }

  Term input(const std::string& name) const {
    Op data;
    data.name = "data";
    data.attrs.set("name", name);
    const ValueId id = emitter_.add(std::move(data), {Type{DType::F32}})[0];
    emitter_.module().rename(id, name);
    return {emitter_, id};
  }

  Term as(DType dtype, Term value) {
    Term& known = converted_[{value.id(), dtype}];
    return known ? known : known = value.cast(dtype);
  }

  // Completion splits it as its step is split. A lazy step reads only rows, which says nothing of the table.
  Term state_like(Term parameter, const std::string& parameter_name, const std::string& name) {
    Module& module = emitter_.module();
    Emitter at_start(module, states_, emitter_.location());
    const ValueId id = emit_state(at_start, name, module.type(parameter.id()));
    states_.ops.back().attrs.set("outer_shape", outer_shapes_.at(parameter_name));
    module.rename(id, name);
    if (optimizer_.lazy) module.value(id).sharding = module.value(parameter.id()).sharding;
    return {emitter_, id};
  }

  Emitter& emitter_;
  const Optimizer& optimizer_;
  Block states_;
  std::map<std::string, Ints> outer_shapes_;
  Term rate_;
  Term scale_;
  Terms powers_;
  std::map<std::pair<ValueId, DType>, Term> converted_;
  std::vector<std::pair<std::string, ValueId>> updates_;
};

void check_training_options(const TrainOptions& options) {
  const Optimizer& given = options.optimizer;
  const auto require_below = [](const char* name, double value, double end) {
    if (!(value >= 0 && value < end))
      fail("{} must be 0 or more, and {}, not {}", name, std::isinf(end) ? "finite" : "less than 1", value);
  };
  require_below("lr", given.lr, INFINITY);
  require_below("momentum", given.momentum, INFINITY);
  require_below("beta1", given.beta1, 1);
  require_below("beta2", given.beta2, 1);
  require_below("epsilon", given.epsilon, INFINITY);
  require_below("weight_decay", given.weight_decay.value_or(0), INFINITY);
  require_below("the norm to clip to", options.clip_norm, INFINITY);
}

}  // namespace

void add_training_step(Module& module, std::string_view loss_name, const TrainOptions& options) {
  check_training_options(options);
  located(module.source, "", [&] {
    if (module.rank) fail("training needs the global program, not that of a rank");
    if (std::ranges::any_of(module.body.ops, [](const Op& op) { return op.def->has(kOptimizer); }))
      fail("it trains already, so there is nothing to minimize");
    const Op fetch = output_called(module, loss_name);
    const Type& type = module.type(fetch.operands[0]);
    if (!is_float(type.dtype) ||
        std::ranges::any_of(type.shape, [](int64_t size) { return !compatible(size, 1); }))
      fail("the output '{}' is {}, and a loss must be a float of one element", loss_name, to_string(type));

    Emitter checker(module, module.body, fetch.location);
    emit_finite_check(checker, fetch.operands[0], "the loss");
    track_running_statistics(module);
    const Strings names =
        find_trained_parameters(module, output_called(module, loss_name).operands[0], options.parameters);
    Values operands = make_states_of(module, names);

    Emitter emitter(module, module.body, fetch.location);
    const Terms parameters = terms_of(emitter, operands);
    StepEmitter steps(emitter, options);
    for (const Term& parameter : parameters) steps.convert_numbers_to(parameter.dtype());
    operands.insert(operands.begin(), output_called(module, loss_name).operands[0]);
    const Terms gradients = terms_of(emitter, emitter.emit_all("grad", operands));
    for (size_t i = 0; i < names.size(); ++i) module.rename(gradients[i].id(), "grad." + names[i]);
    if (options.clip_norm > 0) steps.clip(gradients, options.clip_norm);
    for (size_t i = 0; i < names.size(); ++i) steps.step(names[i], parameters[i], gradients[i]);
    steps.set_states();
    module.body.ops.insert(module.body.ops.begin(), steps.states().begin(), steps.states().end());
  });
  verify(module);
}

}  // namespace pirogue
