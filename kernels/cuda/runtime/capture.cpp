#include "kernels/cuda/runtime/capture.h"

#include "kernels/cuda/runtime/status.h"

namespace pirogue::cuda {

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
