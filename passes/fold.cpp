#include "passes/fold.h"

#include "passes/expansion.h"
#include "passes/random_keys.h"
#include "passes/train/differentiate.h"

namespace pirogue {
namespace {

// Larger constants would only swell the program: the interpreter computes them once, at load.
constexpr int64_t kLargestFolded = 1024;

// Whether the op's work can be far more than its tensors' sizes show.
bool may_take_long(const Op& op, const Module& module) {
  const auto is_vast_but_empty = [&](ValueId id) {
    if (id == kNoValue || module.type(id).size() != 0) return false;
    Shape others = module.type(id).shape;
    std::erase(others, 0);
    return element_count(others) > kLargestFolded;
  };
  return op.def->has(kMayTakeLong) || std::any_of(op.operands.begin(), op.operands.end(), is_vast_but_empty);
}

std::optional<std::vector<Tensor>> from_constants(const Op& op, const Emitter& emitter,
                                                  const Evaluator& evaluate) {
  if (!evaluate || !op.attr_operands.empty() || wants_random_key(op)) return std::nullopt;
  std::vector<Tensor> operands;
  for (const ValueId id : op.operands) {
    const std::optional<Tensor> value = id == kNoValue ? Tensor() : emitter.constant_value(id);
    // The user asked for an annotated constant to be split, and so for the work on it.
    if (!value || (id != kNoValue && emitter.module().value(id).sharding)) return std::nullopt;
    operands.push_back(*value);
  }
  if (may_take_long(op, emitter.module())) return std::nullopt;
  try {
    return evaluate(signature_of(emitter.module(), op), operands);
  } catch (const Error&) {
    return std::nullopt;  // it may lie in a branch that is never taken; if not, the run reports it
  }
}

}  // namespace

bool try_fold(const Op& op, Emitter& emitter, const Evaluator& evaluate, int64_t largest) {
  const Module& module = emitter.module();
  const auto is_small = [&](ValueId id) {
    return module.type(id).is_static() && module.type(id).size() <= largest;
  };
  if (op.def->is_structural() || op.def->has(kCommunication) ||
      !std::all_of(op.results.begin(), op.results.end(), is_small) || op.def->has(kConstant)) {
    return false;
  }
  const std::optional<std::vector<Tensor>> values = from_constants(op, emitter, evaluate);
  // A program may state a size that depends on data. If it is wrong, the run reports it.
  const auto is_as_stated = [&](const Tensor& value, ValueId id) {
    return compatible(type_of(value), module.type(id));
  };
  if (!values ||
      !std::equal(values->begin(), values->end(), op.results.begin(), op.results.end(), is_as_stated))
    return false;
  for (size_t i = 0; i < op.results.size(); ++i) {
    emitter.keep(constant_op((*values)[i], op.results[i], op.location));
  }
  return true;
}

void fold_constants(Module& module, const PassContext& context) {
  if (has_gradients_to_take(module)) return;
  rewrite_ops(module, [&](Op& op, Emitter& emitter) {
    return try_fold(op, emitter, context.evaluate, kLargestFolded) ? std::optional(op.results) : std::nullopt;
  });
  remove_dead_ops(module);
}

}  // namespace pirogue
