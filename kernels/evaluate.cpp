// Runs single ops on host tensors: for folding, for load-time work, and for values of dynamic shape.

#include "ir/emitter.h"
#include "ir/host_tensor.h"
#include "kernels/kernel.h"

namespace pirogue {
namespace {

bool all_static(const Signature& op) {
  return std::all_of(op.operands.begin(), op.operands.end(),
                     [](const auto& type) { return !type || type->is_static(); }) &&
         std::all_of(op.results.begin(), op.results.end(), [](const Type& type) { return type.is_static(); });
}

std::string types_string(const Signature& op) {
  std::string text;
  for (const std::optional<Type>& type : op.operands) {
    if (type) text += (text.empty() ? "" : ", ") + to_string(*type);
  }
  return "(" + text + ")";
}

std::vector<Tensor> allocate_results(const Signature& op, void* place = nullptr) {
  std::vector<Tensor> results;
  for (const Type& type : op.results) {
    const Tensor result = place != nullptr && results.empty() ? Tensor::wrap(type.dtype, type.shape, place)
                                                              : uninitialized_tensor(type.dtype, type.shape);
    results.push_back(result.with_lod(type.lod));
  }
  return results;
}

std::vector<Tensor> run_kernel(const Kernel& kernel, const Signature& op, const std::vector<Tensor>& operands,
                               cpu::ThreadPool& pool, void* place) {
  std::vector<Tensor> results = allocate_results(op, place);
  std::vector<const void*> inputs(std::max(operands.size(), op.def->operands.size()));
  std::vector<void*> outputs;
  for (int i = 0; i < op.operand_count(); ++i) inputs[i] = op.has(i) ? operands[i].data() : nullptr;
  for (Tensor& result : results) outputs.push_back(result.data());
  const std::shared_ptr<void> workspace = allocate_bytes(kernel.workspace_bytes);
  kernel.run({inputs.data(), outputs.data(), workspace.get(), pool});
  return results;
}

std::optional<std::vector<Tensor>> run_expansion(const KernelLibrary& kernels, const Signature& op,
                                                 const std::vector<Tensor>& operands, cpu::ThreadPool& pool) {
  Module module;
  Emitter emitter(module, module.body);
  Values inputs;
  std::vector<Tensor> tensors;
  for (int i = 0; i < op.operand_count(); ++i) {
    inputs.push_back(op.has(i) ? module.add_value(op.operand(i)) : kNoValue);
    if (op.has(i)) tensors.push_back(operands[i]);
  }
  const Values outputs = op.def->expand(emitter, op, inputs);
  if (outputs.empty()) return std::nullopt;

  tensors.resize(module.values.size());
  for (const Op& part : module.body.ops) {
    Signature signature = signature_of(module, part);
    for (const AttrOperand& given : part.attr_operands) {
      signature.attrs.set(given.name, attribute_from(*part.def->find_attr(given.name), tensors[given.value]));
    }
    std::vector<Tensor> arguments;
    for (const ValueId id : part.operands) arguments.push_back(id == kNoValue ? Tensor() : tensors[id]);
    const std::vector<Tensor> results = evaluate(kernels, std::move(signature), arguments, pool);
    for (size_t i = 0; i < results.size(); ++i) tensors[part.results[i]] = results[i];
  }
  std::vector<Tensor> results;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Lod& lod = op.results[i].lod;
    results.push_back(lod.empty() ? tensors[outputs[i]] : tensors[outputs[i]].with_lod(lod));
  }
  return results;
}

}  // namespace

std::vector<Tensor> evaluate(const KernelLibrary& kernels, Signature op, const std::vector<Tensor>& operands,
                             cpu::ThreadPool& pool, void* place) {
  const OpDef& def = *op.def;
  for (int i = 0; i < op.operand_count(); ++i) {
    if (op.has(i)) op.operands[i] = type_of(operands[i]);
  }
  op.runtime_attrs.clear();
  op.results.clear();
  op.results = infer_results(op);

  if (def.name == "constant") return {op.attrs.tensor("value")};
  if (def.name == "assign" || def.name == "reshard") return {operands[0]};
  if (def.has(kView)) return {operands[0].reshaped(op.result().shape).with_lod(op.result().lod)};
  const HostKernel* host = kernels.find_host(def.name);
  if (all_static(op)) {
    const auto is_empty = [](const Type& type) { return type.size() == 0; };
    if (std::all_of(op.results.begin(), op.results.end(), is_empty)) return allocate_results(op);
    if (const std::optional<Kernel> kernel = kernels.bind(op, pool.size()))
      return run_kernel(*kernel, op, operands, pool, place);
  }
  if (host != nullptr) return (*host)(op, operands);
  const auto is_dense = [](const std::optional<Type>& type) { return !type || type->is_static(); };
  if (def.expand != nullptr && std::all_of(op.operands.begin(), op.operands.end(), is_dense)) {
    if (std::optional<std::vector<Tensor>> results = run_expansion(kernels, op, operands, pool))
      return *results;
  }
  fail("it cannot run on {}", types_string(op));
}

std::vector<Tensor> evaluate(std::string_view name, const std::vector<std::optional<Tensor>>& operands,
                             Attrs attrs) {
  Module module;
  Emitter emitter(module, module.body);
  Op op;
  op.name = name;
  op.attrs = std::move(attrs);
  std::vector<Tensor> tensors;
  for (const std::optional<Tensor>& operand : operands) {
    // As constants, operands that stand for attributes become those attributes.
    const bool dense = operand && !operand->is_selected_rows() && !operand->is_list();
    op.operands.push_back(dense     ? emitter.constant(*operand)
                          : operand ? module.add_value(type_of(*operand))
                                    : kNoValue);
    tensors.push_back(operand.value_or(Tensor()));
  }
  emitter.check(op);
  tensors.resize(op.operands.size());
  cpu::ThreadPool pool(1);
  return located({}, op.name,
                 [&] { return evaluate(reference_kernels(), signature_of(module, op), tensors, pool); });
}

}  // namespace pirogue
