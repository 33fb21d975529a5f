#pragma once

#include <cuda_runtime_api.h>

#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <typeindex>
#include <vector>

#include "kernels/cuda/runtime/fault.h"
#include "pirogue/model.h"

namespace pirogue::cuda {

// Whether an environment variable is 1.
bool is_set(const char* variable);

// What the kernels of one rank share. One thread at a time uses it, with the rank's device current.
class Context {
 public:
  // The stream stays the caller's, and must outlive the context.
  Context(cudaStream_t stream, Precision precision);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  cudaStream_t stream() const { return stream_; }
  Precision precision() const { return precision_; }
  int multiprocessors() const { return multiprocessors_; }

  // Whether binders choose among the methods for a product by timing them. The choice, and with it the last
  // bits of the results, may then differ from one context to the next.
  bool times_methods = false;

  // A copy in device memory, for a table that a kernel keeps. It waits for the stream, so it is for binders.
  std::shared_ptr<void> upload(const void* data, size_t bytes);
  template <class T>
  std::shared_ptr<T> upload(const std::vector<T>& table) {
    return std::static_pointer_cast<T>(upload(table.data(), table.size() * sizeof(T)));
  }

  // The context's one T, such as a cuBLASLt or cuDNN handle, made by `T(*this)` when first asked for.
  template <class T>
  T& resource() {
    std::shared_ptr<void>& held = resources_[typeid(T)];
    if (!held) held = std::make_shared<T>(*this);
    return *static_cast<T*>(held.get());
  }

  // kCounters numbers in device memory, by which the blocks of a launch find the last of them to finish. They
  // are zero, and each launch leaves them so.
  static constexpr int kCounters = 4096;
  uint32_t* counters() const { return counters_.get(); }

  // Counts a call that cuBLASLt or cuDNN has refused, and that a far slower kernel of ours does instead. With
  // PIROGUE_SHOW_FALLBACKS=1 it is also printed.
  void note_fallback(std::string_view call);
  int64_t fallbacks() const { return fallbacks_; }

  // For the op that the caller knows by the number `site`, which is not 0.
  FaultSink fault_sink(uint32_t site) const { return {fault_.get(), site}; }
  // Waits for the stream, and returns the first fault since the last call.
  std::optional<Fault> take_fault();

 private:
  cudaStream_t stream_;
  Precision precision_;
  int multiprocessors_ = 0;
  int64_t fallbacks_ = 0;
  std::shared_ptr<uint32_t> counters_;
  std::shared_ptr<Fault> fault_;
  std::shared_ptr<Fault> fault_on_host_;  // pinned
  std::map<std::type_index, std::shared_ptr<void>> resources_;
};

}  // namespace pirogue::cuda
