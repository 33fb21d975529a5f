#pragma once

#include <functional>
#include <shared_mutex>

#include "kernels/cuda/runtime/resources.h"

namespace pirogue::cuda {

// Destroying a cuBLASLt or cuDNN handle waits for the whole GPU, which spoils any capture there, on whatever
// thread and in whatever mode. So captures share this mutex, and such a call holds it alone.
inline std::shared_mutex& capture_mutex() {
  static std::shared_mutex mutex;  // as the GPUs are, it is the whole process's
  return mutex;
}

// What `enqueue` puts on `stream`, and on the streams that it forks and joins, as a graph.
Owned<cudaGraphExec_t> capture(cudaStream_t stream, const std::function<void()>& enqueue);

}  // namespace pirogue::cuda
