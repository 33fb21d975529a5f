#include "interpreter/cuda/evaluator.h"

#include <algorithm>

#include "ir/emitter.h"
#include "ir/host_tensor.h"

namespace pirogue::cuda {
namespace {

constexpr std::string_view kPurpose = "a value whose size depends on data";

bool is_dense(const std::optional<Type>& type) { return !type || type->is_static(); }

std::string types_string(const Signature& op) {
  std::string text;
  for (const std::optional<Type>& type : op.operands) {
    text += (text.empty() ? "" : ", ") + (type ? to_string(*type) : "none");
    for (size_t level = 0; type && level < type->lod.size(); ++level) text += list_string(type->lod[level]);
  }
  return "(" + text + ")";
}

// The same elements as another type.
Variable viewed_as(Variable variable, const Type& type) {
  variable.type = type;
  if (variable.on_host) variable.on_host = variable.on_host->reshaped(type.shape).with_lod(type.lod);
  return variable;
}

}  // namespace

void Evaluator::fetch(const Operands& variables) {
  std::vector<std::pair<Variable*, Tensor>> fetched;
  for (Variable* variable : variables) {
    if (variable == nullptr || variable->on_host) continue;
    const Type& type = variable->type;
    fetched.emplace_back(variable, uninitialized_tensor(type.dtype, type.shape).with_lod(type.lod));
    queue_.download(fetched.back().second.data(), variable->on_device.get(), type.byte_size());
  }
  if (!fetched.empty()) queue_.finish();
  for (auto& [variable, tensor] : fetched) variable->on_host = std::move(tensor);
}

const Tensor& Evaluator::host_tensor(Variable& variable) {
  fetch({&variable});
  return *variable.on_host;
}

void* Evaluator::device_data(Variable& variable) {
  if (!variable.on_device) {
    std::shared_ptr<void> memory = memory_.allocate(variable.type.byte_size(), kPurpose);
    queue_.upload(memory.get(), variable.on_host->data(), variable.type.byte_size());
    variable.on_device = std::move(memory);
  }
  return variable.on_device.get();
}

Variable Evaluator::kept(Variable variable) {
  if (!variable.is_borrowed()) return variable;
  std::shared_ptr<void> memory = memory_.allocate(variable.type.byte_size(), kPurpose);
  copy_bytes(variable.on_device.get(), memory.get(), variable.type.byte_size(), queue_.stream());
  variable.on_device = std::move(memory);
  return variable;
}

std::vector<Variable> Evaluator::run(const Module& module, const Op& op, const Lookup& variable,
                                     const Op& origin) {
  Signature signature = signature_of(module, op);
  Operands attributes;
  for (const AttrOperand& given : op.attr_operands) attributes.push_back(&variable(given.value));
  fetch(attributes);
  for (const AttrOperand& given : op.attr_operands) {
    signature.attrs.set(given.name,
                        attribute_from(*op.def->find_attr(given.name), *variable(given.value).on_host));
  }
  Operands operands;
  for (const ValueId id : op.operands) operands.push_back(id == kNoValue ? nullptr : &variable(id));
  std::vector<Variable> results = evaluate(std::move(signature), operands, origin);
  if (results.size() != op.results.size())
    fail("it must give {} results, but gives {}", op.results.size(), results.size());
  return results;
}

std::vector<Variable> Evaluator::evaluate(Signature op, const Operands& operands, const Op& origin) {
  const OpDef& def = *op.def;
  for (int i = 0; i < op.operand_count(); ++i) {
    if (op.has(i)) op.operands[i] = operands[i]->type;
  }
  op.runtime_attrs.clear();
  op.results.clear();
  op.results = infer_results(op);

  if (def.name == "constant") return {Variable::of(op.attrs.tensor("value"))};
  if (def.name == "assign" || def.name == "reshard") return {*operands[0]};
  if (def.has(kView)) return {viewed_as(*operands[0], op.result())};
  const bool reads_dense = std::all_of(op.operands.begin(), op.operands.end(), is_dense);
  const bool is_static = reads_dense && std::all_of(op.results.begin(), op.results.end(), is_dense);
  if (is_static) {
    const auto is_empty = [](const Type& type) { return type.size() == 0; };
    if (std::all_of(op.results.begin(), op.results.end(), is_empty)) return allocate_results(op);
    if (std::shared_ptr<const Kernel> kernel = bind(op))
      return run_kernel({&origin, std::move(kernel)}, op, operands);
  }
  if (const HostKernel* on_host = reference_kernels().find_host(def.name);
      on_host != nullptr && (!is_static || def.has(kHasEffect))) {
    fetch(operands);
    std::vector<Tensor> tensors;
    for (const Variable* operand : operands)
      tensors.push_back(operand != nullptr ? *operand->on_host : Tensor());
    std::vector<Variable> results;
    for (Tensor& result : (*on_host)(op, tensors)) results.push_back(Variable::of(std::move(result)));
    return results;
  }
  if (def.expand != nullptr && reads_dense) {
    if (std::optional<std::vector<Variable>> results = run_expansion(op, operands, origin)) return *results;
  }
  fail("it cannot run on {} on a GPU", types_string(op));
}

std::shared_ptr<const Kernel> Evaluator::bind(const Signature& op) {
  constexpr size_t kMostKept = 4096;
  if (!device_kernels().has(op.def->name)) return nullptr;
  std::string key = op.def->name + types_string(op) + to_string(op.attrs);
  if (const auto found = bound_.find(key); found != bound_.end()) return found->second;
  // A binder may wait for the stream, and only the queue's own wait can time out.
  queue_.finish();
  if (bound_.size() == kMostKept) bound_.clear();
  std::optional<Kernel> kernel = device_kernels().bind(op, queue_.context());
  return bound_[std::move(key)] = kernel ? std::make_shared<Kernel>(std::move(*kernel)) : nullptr;
}

std::vector<Variable> Evaluator::allocate_results(const Signature& op) {
  std::vector<Variable> results;
  for (const Type& type : op.results) results.push_back({type, memory_.allocate(type.byte_size(), kPurpose)});
  return results;
}

std::vector<Variable> Evaluator::run_kernel(BoundOp bound, const Signature& op, const Operands& operands) {
  std::vector<const void*> inputs(std::max(operands.size(), op.def->operands.size()));
  for (size_t i = 0; i < operands.size(); ++i)
    inputs[i] = operands[i] != nullptr ? device_data(*operands[i]) : nullptr;
  std::vector<Variable> results = allocate_results(op);
  std::vector<void*> outputs;
  for (const Variable& result : results) outputs.push_back(result.on_device.get());
  const auto workspace_bytes = static_cast<int64_t>(bound.kernel->workspace_bytes);
  const std::shared_ptr<void> workspace =
      workspace_bytes > 0 ? memory_.allocate(workspace_bytes, "a kernel's workspace") : nullptr;
  queue_.launch(std::move(bound), inputs.data(), outputs.data(), workspace.get());
  return results;
}

std::optional<std::vector<Variable>> Evaluator::run_expansion(const Signature& op, const Operands& operands,
                                                              const Op& origin) {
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
    std::vector<Variable> results = run(module, part, variable, origin);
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

}  // namespace pirogue::cuda
