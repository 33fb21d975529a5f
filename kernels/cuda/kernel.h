#pragma once

// The kernels of the CUDA back end, as the executor sees them. Compare kernels/kernel.h.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ir/op_def.h"
#include "ir/target.h"
#include "kernels/common/binder_table.h"
#include "kernels/cuda/runtime/context.h"

namespace pirogue::cuda {

inline constexpr size_t kWorkspaceAlignment = 256;

// The device memory of one call. All tensors are dense and row-major. They may be views, and so aligned only
// to their element size. Result 0 may be an operand where the op's traits allow it.
struct KernelArgs {
  // Host arrays, read only during the call. There is an entry for every operand that the op declares, null
  // for one that is left out.
  const void* const* operands;
  void* const* results;
  void* workspace;      // aligned to kWorkspaceAlignment, and holding anything
  cudaStream_t stream;  // the context's
  FaultSink fault;
  Context& context;  // that of the rank that runs it

  template <class T>
  const T* in(int index) const {
    return static_cast<const T*>(operands[index]);
  }
  template <class T>
  T* out(int index = 0) const {
    return static_cast<T*>(results[index]);
  }
};

// An op bound to its types and attributes, and to one device. It keeps nothing of the context that it was
// bound with, so the ranks and sessions of that device may share it.
struct Kernel {
  // Only puts work on the stream, so it can be captured in a graph; but its first call with a context may
  // make that context's resources. It is skipped when every result is empty. After bad data, in it or in an
  // earlier kernel, it stays within its memory.
  std::function<void(const KernelArgs&)> enqueue;
  size_t workspace_bytes = 0;
  // The message for each cause that it reports, with {0}, {1} and {2} for the fault's values. Empty if it
  // reports nothing.
  std::vector<std::string> faults;
  // Whether it heeds `FaultSink::stops`.
  bool can_stop = false;

  std::string describe(const Fault& fault) const;
};

// A binder may upload tables and wait for the stream, so it is never called during a capture.
using KernelLibrary = BinderTable<Kernel, Context&>;
using Binder = KernelLibrary::Binder;

// For the library, as kernels/common/binder_table.h says.
Kernel with_conversions(Kernel kernel, const Signature& op, const Signature& wide);

// An op that has no kernel here is one whose types are not static, which runs on the host.
const KernelLibrary& device_kernels();

// Adds room for `bytes` to a workspace of `total` bytes, and returns where it starts.
size_t reserve(size_t& total, size_t bytes);

}  // namespace pirogue::cuda

extern template class pirogue::BinderTable<pirogue::cuda::Kernel, pirogue::cuda::Context&>;
