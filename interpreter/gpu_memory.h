#pragma once

#include <cstdint>
#include <memory>

namespace pirogue {

// What device tensors need of CUDA. The plug-in has the only instance, which holds no state.
class GpuMemory {
 public:
  virtual ~GpuMemory() = default;

  virtual std::shared_ptr<void> allocate(int gpu, int64_t bytes) const = 0;
  // Fails unless `data` is in a GPU's memory.
  virtual int gpu_of(const void* data) const = 0;
  // Between the host and `gpu`, either way. It has ended when this returns.
  virtual void copy(int gpu, void* to, const void* from, int64_t bytes) const = 0;
  // For a caller's cudaStream_t. Each GPU has its own default stream.
  virtual void wait(int gpu, void* stream) const = 0;
};

// Loads the plug-in when first asked.
const GpuMemory& gpu_memory();

}  // namespace pirogue
