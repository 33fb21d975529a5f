#include "interpreter/cuda/evaluator.h"

#include <algorithm>

#include "ir/host_tensor.h"

namespace pirogue::cuda {
namespace {

constexpr std::string_view kPurpose = "a value whose size depends on data";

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

std::vector<Variable> Evaluator::run(const Module& module, const Op& op, const Lookup& variable) {
  running_ = &op;
  return evaluate(module, op, variable);
}

Variable Evaluator::allocate(const Type& type) {
  return {type, memory_.allocate(type.byte_size(), kPurpose)};
}

Variable Evaluator::gather(const Op& op, Variable& x, const Tensor& places, int axis) {
  Type result = x.type;
  result.shape[axis] = places.size();
  if (x.type.size() == 0 || result.size() == 0) return allocate(result);
  running_ = &op;
  Variable index = Variable::of(places);
  return evaluate(
      {find_op("gather"), {{"axis", axis}, {"part_offset", 0}, {"global_size", -1}}, {x.type, index.type}},
      {&x, &index})[0];
}

const HostKernel* Evaluator::find_host_kernel(const OpDef& def, bool is_static) const {
  return !is_static || def.has(kRunsOnHost) ? reference_kernels().find_host(def.name) : nullptr;
}

std::shared_ptr<const Kernel> Evaluator::bind(const Signature& op) {
  constexpr size_t kMostKept = 4096;
  if (!device_kernels().has(op.def->name)) return nullptr;
  std::string key = op.def->name + operand_types_string(op) + to_string(op.attrs);
  if (const auto found = bound_.find(key); found != bound_.end()) return found->second;
  // A binder may wait for the stream, and only the queue's own wait can time out.
  queue_.finish();
  if (bound_.size() == kMostKept) bound_.clear();
  std::optional<Kernel> kernel = device_kernels().bind(op, queue_.context());
  return bound_[std::move(key)] = kernel ? std::make_shared<Kernel>(std::move(*kernel)) : nullptr;
}

std::vector<Variable> Evaluator::allocate_results(const Signature& op) {
  std::vector<Variable> results;
  for (const Type& type : op.results) results.push_back(allocate(type));
  return results;
}

std::optional<std::vector<Variable>> Evaluator::run_kernel(const Signature& op, const Operands& operands,
                                                           void* /*place*/) {
  BoundOp bound{running_, bind(op)};
  if (!bound.kernel) return std::nullopt;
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

}  // namespace pirogue::cuda
