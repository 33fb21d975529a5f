#include "pirogue/device_tensor.h"

#include "interpreter/gpu_memory.h"
#include "interpreter/pieces.h"
#include "interpreter/plugin.h"
#include "ir/host_tensor.h"
#include "ir/support/api_call.h"

namespace pirogue {
namespace {

Tensor copied_to_gpu(const Tensor& tensor, int gpu) {
  if (is_moved_from(tensor)) fail("the tensor has been moved from");
  if (tensor.is_list() || tensor.is_selected_rows() || !tensor.lod().empty())
    fail("a device tensor cannot be a list, selected rows or sequences");
  const auto bytes = static_cast<int64_t>(tensor.byte_size());
  const std::shared_ptr<void> memory = gpu_memory().allocate(gpu, bytes);
  gpu_memory().copy(gpu, memory.get(), tensor.data(), bytes);
  return Tensor::wrap(tensor.dtype(), tensor.shape(), memory.get(), memory);
}

}  // namespace

const GpuMemory& gpu_memory() {
  static const GpuMemory* const kMemory = reinterpret_cast<const GpuMemory* (*)()>(
      plugin_symbol("libpirogue_cuda.so", "pirogue_gpu_memory", "a device tensor"))();
  return *kMemory;
}

DeviceTensor::DeviceTensor(const Tensor& tensor, int gpu)
    : DeviceTensor(gpu, api_call([&] { return copied_to_gpu(tensor, gpu); })) {}

DeviceTensor DeviceTensor::wrap(DType dtype, Shape shape, const void* data,
                                std::shared_ptr<const void> owner) {
  return api_call([&] {
    Tensor elements = Tensor::wrap(dtype, std::move(shape), data, std::move(owner));
    if (!is_aligned(elements))
      fail("a device tensor of {} must be aligned to {} bytes", to_string(dtype), pirogue::byte_size(dtype));
    const int gpu = elements.size() > 0 ? gpu_memory().gpu_of(data) : 0;
    return of_elements(std::move(elements), gpu);
  });
}

Tensor DeviceTensor::to_host(void* stream) const {
  return api_call([&] {
    if (is_moved_from(elements_)) fail("the tensor has been moved from");
    Tensor tensor = uninitialized_tensor(dtype(), shape());
    if (size() == 0) return tensor;
    gpu_memory().wait(gpu_, stream);
    gpu_memory().copy(gpu_, tensor.data(), data(), static_cast<int64_t>(byte_size()));
    return tensor;
  });
}

}  // namespace pirogue
