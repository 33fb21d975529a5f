#include "interpreter/cuda/graphs.h"

#include "kernels/cuda/capture_mutex.h"
#include "kernels/cuda/status.h"

namespace pirogue::cuda {

void Stretch::go_back_to(Stage earlier) {
  if (earlier != Stage::Captured) graph.reset();
  if (earlier == Stage::New) has_run = false;
}

Stretches& Graphs::use(const DeviceProgram& program, std::vector<void*> addresses) {
  std::erase_if(by_program_, [](const auto& entry) { return entry.second.lifetime.expired(); });
  Entry& entry = by_program_[&program];
  if (entry.addresses != addresses) {
    for (auto& [first, stretch] : entry.stretches) stretch.go_back_to(Stretch::Stage::Warm);
  }
  entry.lifetime = program.lifetime;
  entry.addresses = std::move(addresses);
  return entry.stretches;
}

void Graphs::clear() {
  for (auto& [program, entry] : by_program_) entry.stretches.clear();
}

Owned<cudaGraphExec_t> capture(cudaStream_t stream, const std::function<void()>& enqueue) {
  const std::shared_lock capturing(capture_mutex());
  // In the default mode, other ranks' threads could not even allocate meanwhile.
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "cudaStreamBeginCapture");
  std::exception_ptr failure;
  try {
    enqueue();
  } catch (...) {
    failure = std::current_exception();
  }
  cudaGraph_t captured = nullptr;
  const cudaError_t status = cudaStreamEndCapture(stream, &captured);
  const Owned<cudaGraph_t> graph(status == cudaSuccess ? captured : nullptr);
  if (failure) std::rethrow_exception(failure);
  check(status, "cudaStreamEndCapture");
  cudaGraphExec_t instance = nullptr;
  check(cudaGraphInstantiateWithFlags(&instance, graph.get(), cudaGraphInstantiateFlagUseNodePriority),
        "cudaGraphInstantiate");
  return Owned<cudaGraphExec_t>(instance);
}

}  // namespace pirogue::cuda
