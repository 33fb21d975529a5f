#pragma once

#include "kernels/kernel.h"

namespace pirogue {

// A value that is sized as the run goes. It is on a device, on the host, or on both; lists and selected rows
// are only ever on the host.
struct Variable {
  Type type;
  std::shared_ptr<void> on_device;
  std::optional<Tensor> on_host;

  static Variable of(Tensor tensor) { return {type_of(tensor), nullptr, std::move(tensor)}; }
  // Refers to an assigned buffer of the device, which the next op may overwrite.
  static Variable borrowing(Type type, void* data) {
    return {std::move(type), {std::shared_ptr<void>(), data}};
  }
  bool is_borrowed() const { return on_device && on_device.use_count() == 0; }
};

// Runs single ops whose types are known only now: it infers the results, and then uses the op's kernel, its
// host kernel or its expansion. A back end supplies the memory and the kernels.
class OpEvaluator {
 public:
  using Operands = std::vector<Variable*>;  // null for one that is left out
  using Lookup = std::function<Variable&(ValueId)>;

  virtual ~OpEvaluator() = default;

  // As `evaluate` in kernels/kernel.h.
  std::vector<Variable> evaluate(Signature op, const Operands& operands, void* place = nullptr);
  // Runs an op of `module` on the values that `variable` gives.
  std::vector<Variable> evaluate(const Module& module, const Op& op, const Lookup& variable);

 protected:
  // Makes them readable on the host.
  virtual void fetch(const Operands& variables) = 0;
  virtual std::vector<Variable> allocate_results(const Signature& op) = 0;
  // Nothing if there is no kernel for these static types.
  virtual std::optional<std::vector<Variable>> run_kernel(const Signature& op, const Operands& operands,
                                                          void* place) = 0;
  virtual const HostKernel* find_host_kernel(const OpDef& def, bool is_static) const = 0;

 private:
  std::optional<std::vector<Variable>> run_expansion(const Signature& op, const Operands& operands);
};

// "(f32[2, 3], none)", with any sequence offsets.
std::string operand_types_string(const Signature& op);

}  // namespace pirogue
