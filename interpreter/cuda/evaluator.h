#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "interpreter/cuda/rank_queue.h"
#include "kernels/op_evaluator.h"

namespace pirogue::cuda {

// Runs ops on the GPU as the run goes. It leaves to the host those whose result sizes depend on their
// operands' elements.
class Evaluator final : private OpEvaluator {
 public:
  explicit Evaluator(RankQueue& queue) : queue_(queue), memory_(queue.stream()) {}

  // Runs an op of `module` on the values that `variable` gives.
  using OpEvaluator::Lookup;
  std::vector<Variable> run(const Module& module, const Op& op, const Lookup& variable);

  // Memory that holds anything.
  Variable allocate(const Type& type);
  // A `gather` on behalf of `op`. From a tensor with no elements it gives anything.
  Variable gather(const Op& op, Variable& x, const Tensor& places, int axis);
  // These copy it over if need be. The first then waits for the GPU.
  const Tensor& host_tensor(Variable& variable);
  void* device_data(Variable& variable);
  // With memory of its own, if it is borrowed.
  Variable kept(Variable variable);

 private:
  void fetch(const Operands& variables) override;
  std::vector<Variable> allocate_results(const Signature& op) override;
  std::optional<std::vector<Variable>> run_kernel(const Signature& op, const Operands& operands,
                                                  void* place) override;
  const HostKernel* find_host_kernel(const OpDef& def, bool is_static) const override;
  std::shared_ptr<const Kernel> bind(const Signature& op);

  const Op* running_ = nullptr;  // which is named if a kernel meets bad data
  RankQueue& queue_;
  StreamPool memory_;
  std::map<std::string, std::shared_ptr<const Kernel>> bound_;  // by signature; null if it has none
};

}  // namespace pirogue::cuda
