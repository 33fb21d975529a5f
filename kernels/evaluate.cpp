// Runs single ops on host tensors: for folding, for load-time work, and for values of dynamic shape.

#include "ir/emitter.h"
#include "ir/host_tensor.h"
#include "kernels/op_evaluator.h"

namespace pirogue {
namespace {

class HostEvaluator final : public OpEvaluator {
 public:
  HostEvaluator(const KernelLibrary& kernels, cpu::ThreadPool& pool) : kernels_(kernels), pool_(pool) {}

 private:
  void fetch(const Operands& /*variables*/) override {}

  std::vector<Variable> allocate_results(const Signature& op) override { return results_at(op, nullptr); }

  static std::vector<Variable> results_at(const Signature& op, void* place) {
    std::vector<Variable> results;
    for (const Type& type : op.results) {
      const Tensor result = place != nullptr && results.empty()
                                ? Tensor::wrap(type.dtype, type.shape, place)
                                : uninitialized_tensor(type.dtype, type.shape);
      results.push_back({type, nullptr, result.with_lod(type.lod)});
    }
    return results;
  }

  std::optional<std::vector<Variable>> run_kernel(const Signature& op, const Operands& operands,
                                                  void* place) override {
    const std::optional<Kernel> kernel = kernels_.bind(op, pool_.size());
    if (!kernel) return std::nullopt;
    std::vector<Variable> results = results_at(op, place);
    std::vector<const void*> inputs(std::max(operands.size(), op.def->operands.size()));
    for (size_t i = 0; i < operands.size(); ++i)
      inputs[i] = operands[i] != nullptr ? operands[i]->on_host->data() : nullptr;
    std::vector<void*> outputs;
    for (Variable& result : results) outputs.push_back(result.on_host->data());
    const std::shared_ptr<void> workspace = allocate_bytes(kernel->workspace_bytes);
    kernel->run({inputs.data(), outputs.data(), workspace.get(), pool_});
    return results;
  }

  const HostKernel* find_host_kernel(const OpDef& def, bool /*is_static*/) const override {
    return kernels_.find_host(def.name);
  }

  const KernelLibrary& kernels_;
  cpu::ThreadPool& pool_;
};

}  // namespace

std::vector<Tensor> evaluate(const KernelLibrary& kernels, Signature op, const std::vector<Tensor>& operands,
                             cpu::ThreadPool& pool, void* place) {
  std::vector<Variable> variables(op.operands.size());
  OpEvaluator::Operands given(op.operands.size());
  for (int i = 0; i < op.operand_count(); ++i) {
    if (op.has(i)) given[i] = &(variables[i] = Variable::of(operands[i]));
  }
  std::vector<Tensor> results;
  for (Variable& result : HostEvaluator(kernels, pool).evaluate(std::move(op), given, place))
    results.push_back(std::move(*result.on_host));
  return results;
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
