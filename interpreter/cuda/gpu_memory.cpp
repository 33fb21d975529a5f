// The plug-in's side of device tensors.

#include "interpreter/gpu_memory.h"

#include "interpreter/cuda/gpus.h"
#include "kernels/cuda/runtime/resources.h"
#include "kernels/cuda/runtime/status.h"

namespace pirogue::cuda {
namespace {

class CudaMemory final : public GpuMemory {
 public:
  std::shared_ptr<void> allocate(int gpu, int64_t bytes) const override {
    if (const int gpus = count_gpus(); gpu < 0 || gpu >= gpus)
      fail("there is no GPU {}: CUDA finds {}", gpu, gpus);
    const OnDevice scope(gpu);
    return allocate_on_device(bytes, "a device tensor");
  }

  int gpu_of(const void* data) const override {
    count_gpus();  // for its message, if there is none
    cudaPointerAttributes attributes{};
    check(cudaPointerGetAttributes(&attributes, data), "cudaPointerGetAttributes");
    if (attributes.type != cudaMemoryTypeDevice && attributes.type != cudaMemoryTypeManaged)
      fail("a device tensor cannot wrap host memory");
    return attributes.device;
  }

  void copy(int gpu, void* to, const void* from, int64_t bytes) const override {
    if (bytes == 0) return;
    const OnDevice scope(gpu);
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, nullptr), "cudaMemcpyAsync of a device tensor");
    check(cudaStreamSynchronize(nullptr), "cudaStreamSynchronize");
  }

  void wait(int gpu, void* stream) const override {
    const OnDevice scope(gpu);
    check(cudaStreamSynchronize(static_cast<cudaStream_t>(stream)), "waiting for the caller's stream");
  }
};

}  // namespace
}  // namespace pirogue::cuda

extern "C" const pirogue::GpuMemory* pirogue_gpu_memory() {
  static const pirogue::cuda::CudaMemory kMemory;
  return &kMemory;
}
