#include "kernels/cuda/runtime/context.h"

#include <fmt/core.h>

#include <cstdlib>

#include "kernels/cuda/runtime/status.h"

namespace pirogue::cuda {

bool is_set(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && std::string_view(value) == "1";
}

// Freeing fails only on a device that has failed already, which another call has reported.

Context::Context(cudaStream_t stream, Precision precision) : stream_(stream), precision_(precision) {
  int device = 0;
  check(cudaGetDevice(&device), "cudaGetDevice");
  check(cudaDeviceGetAttribute(&multiprocessors_, cudaDevAttrMultiProcessorCount, device),
        "cudaDeviceGetAttribute");
  counters_ = upload(std::vector<uint32_t>(kCounters));
  fault_ = upload(std::vector<Fault>(1));
  void* pinned = nullptr;
  check(cudaMallocHost(&pinned, sizeof(Fault)), "cudaMallocHost");
  fault_on_host_ = {static_cast<Fault*>(pinned), [](Fault* memory) { cudaFreeHost(memory); }};
}

std::shared_ptr<void> Context::upload(const void* data, size_t bytes) {
  if (bytes == 0) return nullptr;
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes), "cudaMalloc of a kernel's table");
  std::shared_ptr<void> table(memory, [](void* block) { cudaFree(block); });
  check(cudaMemcpyAsync(memory, data, bytes, cudaMemcpyHostToDevice, stream_), "cudaMemcpyAsync");
  check(cudaStreamSynchronize(stream_), "cudaStreamSynchronize");
  return table;
}

void Context::note_fallback(std::string_view call) {
  ++fallbacks_;
  if (is_set("PIROGUE_SHOW_FALLBACKS"))
    fmt::print(stderr, "pirogue: fall-back to a plain kernel: {}\n", call);
}

std::optional<Fault> Context::take_fault() {
  check(cudaMemcpyAsync(fault_on_host_.get(), fault_.get(), sizeof(Fault), cudaMemcpyDeviceToHost, stream_),
        "cudaMemcpyAsync");
  check(cudaStreamSynchronize(stream_), "cudaStreamSynchronize");
  if (fault_on_host_->site == 0) return std::nullopt;
  check(cudaMemsetAsync(fault_.get(), 0, sizeof(Fault), stream_), "cudaMemsetAsync");
  return *fault_on_host_;
}

}  // namespace pirogue::cuda
