#include "kernels/op_evaluator.h"

#include <algorithm>

#include "ir/emitter.h"

namespace pirogue {
namespace {

bool is_static_or_absent(const std::optional<Type>& type) { return !type || type->is_static(); }

// The same elements as another type.
Variable viewed_as(Variable variable, const Type& type) {
  if (variable.type == type) return variable;
  variable.type = type;
  if (variable.on_host) variable.on_host = variable.on_host->reshaped(type.shape).with_lod(type.lod);
  return variable;
}

std::vector<Variable> run_on_host(const HostKernel& kernel, const Signature& op,
                                  const OpEvaluator::Operands& operands) {
  std::vector<Tensor> tensors;
  for (const Variable* operand : operands)
    tensors.push_back(operand != nullptr ? *operand->on_host : Tensor());
  std::vector<Variable> results;
  for (Tensor& result : kernel(op, tensors)) results.push_back(Variable::of(std::move(result)));
  return results;
}

}  // namespace

std::string operand_types_string(const Signature& op) {
  std::string text;
  for (const std::optional<Type>& type : op.operands) {
    text += (text.empty() ? "" : ", ") + (type ? to_string(*type) : "none");
    for (size_t level = 0; type && level < type->lod.size(); ++level) text += list_string(type->lod[level]);
  }
  return "(" + text + ")";
}

std::vector<Variable> OpEvaluator::evaluate(Signature op, const Operands& operands, void* place) {
  const OpDef& def = *op.def;
  for (int i = 0; i < op.operand_count(); ++i) {
    if (op.has(i)) op.operands[i] = operands[i]->type;
  }
  op.runtime_attrs.clear();
  op.results.clear();
  op.results = infer_results(op);
  if (def.name == "constant") return {Variable::of(op.attrs.tensor("value"))};
  if (def.has(kView) || def.kind == OpKind::Reshard) return {viewed_as(*operands[0], op.result())};
  const bool reads_static = std::all_of(op.operands.begin(), op.operands.end(), is_static_or_absent);
  const bool is_static =
      reads_static && std::all_of(op.results.begin(), op.results.end(), std::mem_fn(&Type::is_static));
  if (is_static) {
    const auto is_empty = [](const Type& type) { return type.size() == 0; };
    if (std::all_of(op.results.begin(), op.results.end(), is_empty)) return allocate_results(op);
    if (std::optional<std::vector<Variable>> results = run_kernel(op, operands, place))
      return std::move(*results);
  }
  if (const HostKernel* kernel = find_host_kernel(def, is_static)) {
    fetch(operands);
    return run_on_host(*kernel, op, operands);
  }
  if (def.expand != nullptr && reads_static) {
    if (std::optional<std::vector<Variable>> results = run_expansion(op, operands))
      return std::move(*results);
  }
  fail("it cannot run on {}", operand_types_string(op));
}

std::vector<Variable> OpEvaluator::evaluate(const Module& module, const Op& op, const Lookup& variable) {
  Signature signature = signature_of(module, op);
  Operands attributes;
  for (const AttrOperand& given : op.attr_operands) attributes.push_back(&variable(given.value));
  fetch(attributes);
  for (const AttrOperand& given : op.attr_operands)
    signature.attrs.set(given.name,
                        attribute_from(*op.def->find_attr(given.name), *variable(given.value).on_host));
  Operands operands;
  for (const ValueId id : op.operands) operands.push_back(id == kNoValue ? nullptr : &variable(id));
  std::vector<Variable> results = evaluate(std::move(signature), operands);
  if (results.size() != op.results.size())
    fail("it must give {} results, but gives {}", op.results.size(), results.size());
  return results;
}

std::optional<std::vector<Variable>> OpEvaluator::run_expansion(const Signature& op,
                                                                const Operands& operands) {
  Module module;
  Emitter emitter(module, module.body);
  Values inputs;
  std::map<ValueId, Variable> variables;
  for (int i = 0; i < op.operand_count(); ++i) {
    inputs.push_back(op.has(i) ? module.add_value(op.operand(i)) : kNoValue);
    if (op.has(i)) variables[inputs.back()] = *operands[i];
  }
  const Values outputs = op.def->expand(emitter, op, inputs);
  if (outputs.empty()) return std::nullopt;
  const Lookup variable = [&](ValueId id) -> Variable& { return variables.at(id); };
  for (const Op& part : module.body.ops) {
    std::vector<Variable> results = evaluate(module, part, variable);
    for (size_t i = 0; i < results.size(); ++i) variables[part.results[i]] = std::move(results[i]);
  }
  std::vector<Variable> results;
  for (size_t i = 0; i < outputs.size(); ++i) {
    Type type = variable(outputs[i]).type;
    if (!op.results[i].lod.empty()) type.lod = op.results[i].lod;
    results.push_back(viewed_as(variable(outputs[i]), type));
  }
  return results;
}

}  // namespace pirogue
