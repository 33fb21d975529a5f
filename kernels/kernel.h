#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/op_def.h"
#include "ir/target.h"
#include "kernels/common/binder_table.h"
#include "kernels/cpu/thread_pool.h"

namespace pirogue {

// The memory of one call. All tensors are dense and row-major, and aligned to their element size.
struct KernelArgs {
  const void* const* operands;  // null for one that is left out
  void* const* results;
  void* workspace;  // aligned to a cache line, and holding anything
  cpu::ThreadPool& pool;

  template <class T>
  const T* in(int index) const {
    return static_cast<const T*>(operands[index]);
  }
  template <class T>
  T* out(int index = 0) const {
    return static_cast<T*>(results[index]);
  }
};

// An op bound to its types and attributes. `run` looks nothing up and allocates nothing, may be called by
// several threads at once, and calls fail() on bad data. It is skipped when every result is empty.
struct Kernel {
  std::function<void(const KernelArgs&)> run;
  size_t workspace_bytes = 0;
  bool is_widened = false;  // it works on copies of its tensors in a wider type
};

// For the library, as kernels/common/binder_table.h says.
Kernel with_conversions(Kernel inner, const Signature& op, const Signature& wide_op);

// A binder is told how many threads the kernel's pool has.
extern template class BinderTable<Kernel, int>;
using Binder = BinderTable<Kernel, int>::Binder;

// Runs an op whose result shapes depend on data, or which takes or gives selected rows or lists. The
// operand types in `op` are the tensors' own; an operand that is left out is an empty tensor.
using HostKernel =
    std::function<std::vector<Tensor>(const Signature& op, const std::vector<Tensor>& operands)>;

// The kernels of one back end, by op name.
class KernelLibrary : public BinderTable<Kernel, int> {
 public:
  // As the table's, but a large op that has to be widened is done in blocks, so that its copies stay small.
  std::optional<Kernel> bind(const Signature& op, int threads) const;

  // Serves the op when a type is not static.
  void add_host(const std::string& op, HostKernel kernel);
  const HostKernel* find_host(const std::string& op) const;

  Target target;

 private:
  std::map<std::string, HostKernel> host_kernels_;
};

// The plain CPU kernels, which the others are tested against.
const KernelLibrary& reference_kernels();
// The tuned CPU kernels, with the plain ones for whatever they decline.
const KernelLibrary& tuned_cpu_kernels();

// Runs one op on host tensors: infers its results, then uses its kernel, or else its expansion.
// `op` needs only `def` and complete `attrs`, and an entry in `operands` for each, set where one is present.
// A kernel puts the first result at `place`, if that is given, which for an update may be its first
// operand's.
std::vector<Tensor> evaluate(const KernelLibrary& kernels, Signature op, const std::vector<Tensor>& operands,
                             cpu::ThreadPool& pool, void* place = nullptr);
// The same by name, with default attributes and the reference kernels. A null operand is left out.
std::vector<Tensor> evaluate(std::string_view name, const std::vector<std::optional<Tensor>>& operands,
                             Attrs attrs = {});

}  // namespace pirogue
