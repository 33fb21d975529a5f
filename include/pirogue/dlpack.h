#pragma once

// Tensors to and from other libraries through DLPack, with no copy. Only this header needs DLPack's.

#include <dlpack/dlpack.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <variant>

#include "pirogue/device_tensor.h"
#include "pirogue/error.h"

namespace pirogue {

// For the library's own use.
namespace dlpack_detail {

inline constexpr uint8_t kBoolCode = 6;  // kDLBool, which headers before DLPack 0.8 lack
inline constexpr std::array<std::pair<DType, uint8_t>, 12> kCodes = {{{DType::F32, kDLFloat},
                                                                      {DType::F64, kDLFloat},
                                                                      {DType::F16, kDLFloat},
                                                                      {DType::BF16, kDLBfloat},
                                                                      {DType::I64, kDLInt},
                                                                      {DType::I32, kDLInt},
                                                                      {DType::I16, kDLInt},
                                                                      {DType::I8, kDLInt},
                                                                      {DType::U8, kDLUInt},
                                                                      {DType::Bool, kBoolCode},
                                                                      {DType::C64, kDLComplex},
                                                                      {DType::C128, kDLComplex}}};

[[noreturn]] inline void refuse(const std::string& cause) {
  throw Error(Error::Kind::BadInput, "DLPack: " + cause);
}

inline DType dtype_of(DLDataType type) {
  for (const auto& [dtype, code] : kCodes) {
    if (type.code == code && type.bits == 8 * byte_size(dtype) && type.lanes == 1) return dtype;
  }
  refuse("there is no element type with the code " + std::to_string(type.code) + ", " +
         std::to_string(type.bits) + " bits and " + std::to_string(type.lanes) + " lanes");
}

// The stride of a dim of size 1 means nothing, and libraries differ in it.
inline void require_row_major(const Tensor& tensor, const int64_t* strides) {
  if (strides == nullptr || tensor.size() == 0) return;
  int64_t stride = 1;
  for (size_t dim = tensor.shape().size(); dim-- > 0; stride *= tensor.shape()[dim]) {
    if (tensor.shape()[dim] == 1 || strides[dim] == stride) continue;
    refuse("the tensor must be contiguous and row-major, but dim " + std::to_string(dim) +
           " has the stride " + std::to_string(strides[dim]) + ", not " + std::to_string(stride));
  }
}

inline DLManagedTensor* exported(const Tensor& tensor, DLDevice device) {
  struct Export {
    Tensor tensor;
    Shape shape;
    Shape strides;
    DLManagedTensor managed;
  };
  auto held = std::make_unique<Export>(Export{tensor, tensor.shape(), Shape(tensor.shape().size(), 1), {}});
  for (size_t dim = held->shape.size(); dim-- > 1;)
    held->strides[dim - 1] = held->strides[dim] * held->shape[dim];
  DLTensor& view = held->managed.dl_tensor;
  view.data = held->tensor.data();
  view.device = device;
  view.ndim = static_cast<int>(held->shape.size());
  for (const auto& [dtype, code] : kCodes) {
    if (dtype == tensor.dtype()) view.dtype = {code, static_cast<uint8_t>(8 * byte_size(dtype)), 1};
  }
  view.shape = held->shape.data();
  view.strides = held->strides.data();
  held->managed.manager_ctx = held.get();
  held->managed.deleter = [](DLManagedTensor* self) { delete static_cast<Export*>(self->manager_ctx); };
  return &held.release()->managed;
}

}  // namespace dlpack_detail

// Takes `managed` over: its deleter is called when the last copy of the result has gone, or before this
// throws. It must be contiguous and row-major. Host memory gives a Tensor, and CUDA's a DeviceTensor.
inline std::variant<Tensor, DeviceTensor> from_dlpack(DLManagedTensor* managed) {
  using namespace dlpack_detail;
  if (managed == nullptr) refuse("the tensor is null");
  const std::shared_ptr<const void> owner(managed, [](DLManagedTensor* self) {
    if (self->deleter != nullptr) self->deleter(self);
  });
  const DLTensor& view = managed->dl_tensor;
  if (view.ndim < 0 || (view.ndim > 0 && view.shape == nullptr)) refuse("the tensor has no shape");
  const void* data =
      view.data == nullptr ? nullptr : static_cast<const std::byte*>(view.data) + view.byte_offset;
  Tensor elements =
      Tensor::wrap(dtype_of(view.dtype), Shape(view.shape, view.shape + view.ndim), data, owner);
  require_row_major(elements, view.strides);

  const DLDeviceType kind = view.device.device_type;
  if (kind == kDLCPU || kind == kDLCUDAHost) return elements;
  if (kind != kDLCUDA && kind != kDLCUDAManaged)
    refuse("the device type " + std::to_string(static_cast<int>(kind)) + " is neither the host nor CUDA");
  DeviceTensor tensor = DeviceTensor::wrap(elements.dtype(), elements.shape(), data, owner);
  if (kind == kDLCUDA && tensor.size() > 0 && tensor.gpu() != view.device.device_id) {
    refuse("the tensor names GPU " + std::to_string(view.device.device_id) + ", but its memory is on GPU " +
           std::to_string(tensor.gpu()));
  }
  return tensor;
}

// The result shares the elements, and keeps them alive until its deleter is called.
inline DLManagedTensor* to_dlpack(const Tensor& tensor) {
  if (tensor.is_list() || tensor.is_selected_rows() || !tensor.lod().empty())
    dlpack_detail::refuse("it has no lists, selected rows or sequence offsets");
  return dlpack_detail::exported(tensor, {kDLCPU, 0});
}
inline DLManagedTensor* to_dlpack(const DeviceTensor& tensor) {
  return dlpack_detail::exported(tensor.elements(), {kDLCUDA, tensor.gpu()});
}

}  // namespace pirogue
