#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "interpreter/cuda/rank_queue.h"

namespace pirogue::cuda {

// A value that is sized as the run goes. It is on the GPU, on the host, or on both; lists and selected rows
// are only ever on the host.
struct Variable {
  Type type;
  std::shared_ptr<void> on_device;
  std::optional<Tensor> on_host;

  static Variable of(Tensor tensor) { return {type_of(tensor), nullptr, std::move(tensor)}; }
  // Refers to planned memory, which the next op may overwrite.
  static Variable borrowing(Type type, void* data) {
    return {std::move(type), {std::shared_ptr<void>(), data}};
  }
  bool is_borrowed() const { return on_device && on_device.use_count() == 0; }
};

// Runs ops whose shapes or attributes are known only as the run goes. It does for the GPU what `evaluate`
// does for the host, to which it leaves the ops whose result sizes depend on their operands' elements.
class Evaluator {
 public:
  explicit Evaluator(RankQueue& queue) : queue_(queue), memory_(queue.stream()) {}

  // Runs an op of `module` on the values that `variable` gives. `origin` is named if the data is bad.
  using Lookup = std::function<Variable&(ValueId)>;
  std::vector<Variable> run(const Module& module, const Op& op, const Lookup& variable, const Op& origin);

  // These copy it over if need be. The first then waits for the GPU.
  const Tensor& host_tensor(Variable& variable);
  void* device_data(Variable& variable);
  // With memory of its own, if it is borrowed.
  Variable kept(Variable variable);

 private:
  using Operands = std::vector<Variable*>;  // null for one that is left out

  void fetch(const Operands& variables);
  std::vector<Variable> evaluate(Signature op, const Operands& operands, const Op& origin);
  std::shared_ptr<const Kernel> bind(const Signature& op);
  std::vector<Variable> allocate_results(const Signature& op);
  std::vector<Variable> run_kernel(BoundOp bound, const Signature& op, const Operands& operands);
  std::optional<std::vector<Variable>> run_expansion(const Signature& op, const Operands& operands,
                                                     const Op& origin);

  RankQueue& queue_;
  StreamPool memory_;
  std::map<std::string, std::shared_ptr<const Kernel>> bound_;  // by signature; null if it has none
};

}  // namespace pirogue::cuda
