#include "frontend/paddle/pir_training.h"

#include <algorithm>
#include <functional>
#include <unordered_map>

#include "ir/host_tensor.h"
#include "ir/term.h"

namespace pirogue {
namespace {

constexpr std::string_view kGradientSuffix = "_grad";

class BackwardFinder {
 public:
  PirBackward run(const PirBlock& program) {
    for (const PirOp& op : program.ops) {
      if (is_pir_gradient(op.name)) located(op.location, op.name, [&] { add_gradient(op); });
      for (const PirValue& result : op.results) {
        if (result.id != kAbsentPirValue) makers_.try_emplace(result.id, &op, &result);
      }
      unmatched_[std::string(plain_name(op.name))].push_back(&op);
    }
    return std::move(found_);
  }

 private:
  struct Maker {
    const PirOp* op;
    const PirValue* value;
    Maker(const PirOp* op, const PirValue* value) : op(op), value(value) {}
  };

  const Maker& maker_of(int64_t id) const {
    if (!makers_.contains(id)) fail("it reads the value {}, which nothing before it defines", id);
    return makers_.at(id);
  }

  // A gradient op may have a vector of its own for the same tensors.
  Ints tensors_in(int64_t id) const {
    return maker_of(id).op->name == "builtin.combine" ? maker_of(id).op->operands : Ints{id};
  }

  // A gradient op reads some of its forward op's operands and results, and one value more: a result's
  // gradient.
  std::optional<int64_t> further_operand(const PirOp& op, const PirOp& forward) const {
    std::set<Ints> known;
    for (const int64_t id : forward.operands) {
      if (id != kAbsentPirValue) known.insert(tensors_in(id));
    }
    for (const PirValue& result : forward.results) known.insert({result.id});
    Ints further;
    std::ranges::copy_if(op.operands, std::back_inserter(further), [&](int64_t id) {
      return id != kAbsentPirValue && !known.contains(tensors_in(id));
    });
    return further.size() == 1 ? std::optional(further[0]) : std::nullopt;
  }

  static bool has_same_attrs(const PirOp& op, const PirOp& forward) {
    return std::all_of(op.attrs.begin(), op.attrs.end(), [&](const Attrs::Entry& attr) {
      return is_pir_label(attr.first) || !forward.attrs.has(attr.first) ||
             forward.attrs.at(attr.first) == attr.second;
    });
  }

  static bool may_be_alike(const PirValue& a, const PirValue& b) {
    if (a.is_vector || b.is_vector) return false;
    return !a.tensors[0].type || !b.tensors[0].type ||
           compatible(a.tensors[0].type->shape, b.tensors[0].type->shape);
  }

  // In order: those of floats, but for a batch norm's statistics. A missing bias keeps its place.
  std::vector<size_t> operands_with_gradients(const PirOp& forward) const {
    std::vector<size_t> places;
    for (size_t i = 0; i < forward.operands.size(); ++i) {
      if (plain_name(forward.name).ends_with("batch_norm") && (i == 1 || i == 2)) continue;
      const auto holds_floats = [](const PirTensor& tensor) {
        return tensor.type && is_float(tensor.type->dtype);
      };
      if (forward.operands[i] == kAbsentPirValue ||
          std::ranges::any_of(maker_of(forward.operands[i]).value->tensors, holds_floats))
        places.push_back(i);
    }
    return places;
  }

  void add_gradient(const PirOp& op) {
    const std::string name = op.name.substr(0, op.name.size() - kGradientSuffix.size());
    const size_t result = name == "cross_entropy_with_softmax" ? 1 : 0;
    std::vector<const PirOp*>& candidates = unmatched_[name];
    // Two ops that fit have the same gradient function, since the gradient op is told nothing else.
    const auto fits = std::find_if(candidates.rbegin(), candidates.rend(), [&](const PirOp* forward) {
      const std::optional<int64_t> given = further_operand(op, *forward);
      return given && result < forward->results.size() && has_same_attrs(op, *forward) &&
             may_be_alike(forward->results[result], *maker_of(*given).value);
    });
    if (fits == candidates.rend())
      fail("it is unsupported here: no {} before it has its operands and one result with a gradient", name);
    const PirOp& forward = **fits;
    candidates.erase(std::next(fits).base());
    PirBackward::Gradient& gradient = found_.gradients[&op] = {
        &forward, result, *further_operand(op, forward), operands_with_gradients(forward)};
    if (gradient.operands.size() < op.results.size())
      fail("it has more results than its {} has operands of floats", name);
    for (size_t i = 0; i < op.results.size(); ++i) {
      if (op.results[i].id != kAbsentPirValue) found_.varied[&forward].insert(gradient.operands[i]);
    }
    if (found_.gradients.size() == 1) find_seed(gradient.given);
  }

  // Some gradients are plain ops, as that of `scale` is.
  void find_seed(int64_t gradient) {
    for (size_t steps = 0; steps < makers_.size() && found_.seed == nullptr; ++steps) {
      const PirOp& maker = *maker_of(gradient).op;
      if (maker.operands.empty() || maker.operands[0] == kAbsentPirValue) return;
      if (maker.name == "full_like") found_.seed = &maker;
      gradient = maker.operands[0];
    }
  }

  PirBackward found_;
  std::unordered_map<int64_t, Maker> makers_;
  std::map<std::string, std::vector<const PirOp*>> unmatched_;  // by plain name
};

// Reads the operands and attributes of an optimiser's op.
class PirStep {
 public:
  PirStep(const PirCall& call, Emitter& emitter) : call_(call), emitter_(emitter) {}

  // param, learning_rate, grad, master_param?
  std::map<size_t, ValueId> sgd() const {
    refuse_operand(3, "master_param");
    return {{0, emitter_.emit("sgd_step", {at(0), at(2), at(1)})}};
  }

  // param, grad, velocity, learning_rate, master_param?
  std::map<size_t, ValueId> momentum() const {
    refuse_operand(4, "master_param");
    const Attrs& attrs = call_.op.attrs;
    const bool decays = attrs.string("regularization_method") == "l2_decay";
    if (!decays && !attrs.string("regularization_method").empty())
      fail("its regularization_method is unsupported");
    if (attrs.number("rescale_grad") != 1) fail("a rescale_grad other than 1 is unsupported");
    const Values next =
        emitter_.emit_all("momentum_step", {at(0), at(2), at(1), at(3)},
                          {{"mu", attrs.number("mu")},
                           {"use_nesterov", attrs.flag("use_nesterov")},
                           {"weight_decay", decays ? attrs.number("regularization_coeff") : 0.0}});
    return {{0, next[0]}, {2, next[1]}};
  }

  // param, grad, learning_rate, moment1, moment2, moment2_max?, beta1_pow, beta2_pow, master_param?,
  // skip_update?, beta1, beta2, epsilon. Before amsgrad there was no moment2_max.
  std::map<size_t, ValueId> adam() const {
    const Attrs& attrs = call_.op.attrs;
    const size_t powers = attrs.has("amsgrad") ? 6 : 5;
    if (attrs.has("amsgrad") && attrs.flag("amsgrad")) fail("amsgrad is unsupported");
    refuse_operand(powers + 2, "master_param");
    refuse_operand(powers + 3, "skip_update");
    const double betas[] = {constant(powers + 4), constant(powers + 5)};
    const bool decays = attrs.has("with_decay") && attrs.flag("with_decay");
    const Term rate = Term(emitter_, at(2)) * (attrs.has("lr_ratio") ? attrs.number("lr_ratio") : 1);
    const Values next = emitter_.emit_all(
        "adam_step", {at(0), at(3), at(4), at(1), rate.id(), kNoValue, at(powers), at(powers + 1)},
        {{"beta1", betas[0]},
         {"beta2", betas[1]},
         {"epsilon", constant(powers + 6)},
         {"decoupled", true},
         {"lazy", attrs.flag("lazy_mode")},
         {"weight_decay", decays ? attrs.number("coeff") : 0.0}});
    std::map<size_t, ValueId> changed = {{0, next[0]}, {3, next[1]}, {4, next[2]}};
    for (size_t i = 0; i < 2 && !attrs.flag("use_global_beta_pow"); ++i)
      changed[powers + i] = (Term(emitter_, at(powers + i)) * betas[i]).id();
    return changed;
  }

 private:
  ValueId at(size_t index) const {
    if (index >= call_.operands.size() || call_.operands[index].values.size() != 1)
      fail("operand {} must be a tensor", index);
    return call_.operands[index].values[0];
  }

  double constant(size_t index) const {
    const std::optional<Tensor> value = emitter_.constant_value(at(index));
    if (!value || value->size() != 1) fail("it is unsupported unless operand {} is a constant number", index);
    return to_doubles(*value)[0];
  }

  void refuse_operand(size_t index, std::string_view name) const {
    if (index < call_.operands.size() && !call_.operands[index].values.empty())
      fail("its {} is unsupported; save the program in float32", name);
  }

  const PirCall& call_;
  Emitter& emitter_;
};

}  // namespace

bool is_pir_gradient(std::string_view name) {
  return name.ends_with(kGradientSuffix) &&
         has_pir_operator(name.substr(0, name.size() - kGradientSuffix.size()));
}

PirBackward find_backward(const PirBlock& program) { return BackwardFinder().run(program); }

std::set<int64_t> find_stopped_values(const PirBlock& program) {
  std::set<int64_t> passing, stopped, detached;
  bool has_trainable_output = false;
  const std::function<void(const PirBlock&)> search = [&](const PirBlock& block) {
    for (const PirValue& argument : block.arguments) passing.insert(argument.id);
    for (const PirOp& op : block.ops) {
      for (const PirBlock& region : op.regions) search(region);
      const bool is_reached = std::ranges::any_of(
          op.operands, [&](int64_t id) { return id != kAbsentPirValue && passing.contains(id); });
      has_trainable_output |= is_reached && (op.name == "fetch" || op.name == "builtin.shadow_output");
      const Ints* flags =
          op.attrs.has("stop_gradient") ? op.attrs.at("stop_gradient").get_if<Ints>() : nullptr;
      for (size_t i = 0; i < op.results.size(); ++i) {
        const int64_t id = op.results[i].id;
        const bool stops = flags != nullptr && i < flags->size() && (*flags)[i] != 0;
        if (op.name == "builtin.parameter" || (is_reached && !stops)) passing.insert(id);
        if (is_reached && stops) stopped.insert(id);
        if (stops && plain_name(op.name) == "share_data") detached.insert(id);
      }
    }
  };
  search(program);
  // A model that was exported under no_grad stops every gradient, which says nothing of how it is to be
  // trained.
  return has_trainable_output ? stopped : detached;
}

bool is_pir_optimizer(std::string_view name) {
  return name == "sgd_" || name == "momentum_" || name == "adam_" || name == "adamw_";
}

std::map<size_t, ValueId> emit_pir_optimizer(const PirCall& call, Emitter& emitter) {
  const PirStep step(call, emitter);
  return located({}, call.op.name, [&] {
    return call.op.name == "sgd_" ? step.sgd() : call.op.name == "momentum_" ? step.momentum() : step.adam();
  });
}

}  // namespace pirogue
