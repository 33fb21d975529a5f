#pragma once

#include <shared_mutex>

namespace pirogue::cuda {

// Destroying a cuBLASLt or cuDNN handle waits for the whole GPU, which spoils any capture there, on whatever
// thread and in whatever mode. So captures share this mutex, and such a call holds it alone.
inline std::shared_mutex& capture_mutex() {
  static std::shared_mutex mutex;  // as the GPUs are, it is the whole process's
  return mutex;
}

}  // namespace pirogue::cuda
