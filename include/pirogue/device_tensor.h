#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "pirogue/model.h"

namespace pirogue {

// A row-major array in a GPU's memory. Copies share their elements.
//
// A `stream` below is a cudaStream_t, and null is CUDA's default stream. The call first waits for the work on
// it, and has finished its own when it returns. Work on other streams is the caller's to wait for.
class DeviceTensor {
 public:
  // A copy of a dense `tensor` on the CUDA device `gpu`.
  explicit DeviceTensor(const Tensor& tensor, int gpu = 0);

  // Refers to the caller's device memory, which the library only reads. It must be aligned to the element
  // size. `owner`, if given, keeps it alive.
  static DeviceTensor wrap(DType dtype, Shape shape, const void* data,
                           std::shared_ptr<const void> owner = {});

  DType dtype() const { return elements_.dtype(); }
  const Shape& shape() const { return elements_.shape(); }
  int64_t size() const { return elements_.size(); }
  size_t byte_size() const { return elements_.byte_size(); }
  int gpu() const { return gpu_; }

  // An address on the GPU.
  void* data() { return elements_.data(); }
  const void* data() const { return elements_.data(); }

  Tensor to_host(void* stream = nullptr) const;

  // For the library's own use. The host cannot read such a tensor's elements.
  static DeviceTensor of_elements(Tensor elements, int gpu) { return {gpu, std::move(elements)}; }
  const Tensor& elements() const { return elements_; }

 private:
  DeviceTensor(int gpu, Tensor elements) : elements_(std::move(elements)), gpu_(gpu) {}

  Tensor elements_;
  int gpu_ = 0;
};

using DeviceInputs = std::map<std::string, std::variant<Tensor, DeviceTensor>>;

// Like Session::run, for a model on CUDA: each input may be on the host or on any GPU, and the outputs stay
// on the GPU of the process's first rank. They are the caller's. Once it has let go of one, the session may
// use that memory again, after the work on the later call's `stream`.
std::vector<DeviceTensor> run_on_device(Session& session, const DeviceInputs& inputs, void* stream = nullptr);

}  // namespace pirogue
