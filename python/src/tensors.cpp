#include <nanobind/ndarray.h>

#include <array>

#include "python/src/binding.h"

namespace pirogue::python {
namespace {

using HostArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
using GpuArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cuda>;
using Code = nb::dlpack::dtype_code;

// By DType.
constexpr std::array kCodes = {Code::Float, Code::Float, Code::Float,   Code::Bfloat,
                               Code::Int,   Code::Int,   Code::Int,     Code::Int,
                               Code::UInt,  Code::Bool,  Code::Complex, Code::Complex};

nb::dlpack::dtype dlpack_type(DType dtype) {
  return {static_cast<uint8_t>(kCodes[static_cast<size_t>(dtype)]),
          static_cast<uint8_t>(8 * byte_size(dtype)), 1};
}

// Result is Tensor or DeviceTensor.
template <class Result, class Array>
std::optional<Result> wrapped(nb::handle object) {
  Array array;
  if (!nb::try_cast(object, array, /*convert=*/false) || !array.is_valid()) return std::nullopt;
  for (size_t index = 0; index < kCodes.size(); ++index) {
    const auto dtype = static_cast<DType>(index);
    if (dlpack_type(dtype) != array.dtype()) continue;
    return Result::wrap(dtype, Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()), array.data(),
                        std::make_shared<Array>(array));
  }
  return std::nullopt;
}

template <class Framework, class Held>
nb::object exported(const Held& tensor, nb::dlpack::dtype type, int device, int device_id) {
  auto held = std::make_unique<Held>(tensor);
  void* data = held->data();
  const nb::capsule owner(held.release(), [](void* pointer) noexcept { delete static_cast<Held*>(pointer); });
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return nb::ndarray<Framework>(data, shape.size(), shape.data(), owner, nullptr, type, device, device_id)
      .cast(nb::rv_policy::reference);
}

void bind_host_tensor(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def_static("view", view_of, nb::arg().none())
      .def_static("selected_rows", &Tensor::selected_rows)
      .def_static("list", &Tensor::list)
      .def("as_bf16",
           [](const Tensor& bits) {
             return Tensor::wrap(DType::BF16, bits.shape(), bits.data(), std::make_shared<Tensor>(bits));
           })
      .def("with_lod", &Tensor::with_lod)
      .def("numpy", numpy_array)
      .def_prop_ro("dtype", &Tensor::dtype)
      .def_prop_ro("shape", &Tensor::shape)
      .def_prop_ro("lod", &Tensor::lod)
      .def_prop_ro("is_selected_rows", &Tensor::is_selected_rows)
      .def_prop_ro("rows",
                   [](const Tensor& tensor) { return Shape(tensor.rows().begin(), tensor.rows().end()); })
      .def_prop_ro("height", &Tensor::height)
      .def_prop_ro("is_list", &Tensor::is_list)
      .def_prop_ro("items", [](const Tensor& tensor) {
        return std::vector(tensor.items().begin(), tensor.items().end());
      });
}

void bind_device_tensor(nb::module_& module) {
  nb::class_<DeviceTensor>(module, "DeviceTensor")
      .def(nb::init<const Tensor&, int>(), WithoutGil())
      .def_static("view", wrapped<DeviceTensor, GpuArray>, nb::arg().none())
      .def(
          "to_host", [](const DeviceTensor& tensor) { return tensor.to_host(); }, WithoutGil())
      .def("exported",
           [](const DeviceTensor& tensor) {
             return exported<nb::array_api>(tensor, dlpack_type(tensor.dtype()), nb::device::cuda::value,
                                            tensor.gpu());
           })
      .def_prop_ro("dtype", &DeviceTensor::dtype)
      .def_prop_ro("shape", &DeviceTensor::shape)
      .def_prop_ro("gpu", &DeviceTensor::gpu);
}

void bind_sharded_tensor(nb::module_& module) {
  nb::class_<Mesh>(module, "Mesh")
      .def("__init__",
           [](Mesh* self, const std::vector<std::pair<std::string, int>>& sizes,
              const std::vector<int>& ranks, const std::string& name) {
             std::vector<Mesh::Axis> axes;
             axes.reserve(sizes.size());
             for (const auto& [axis, size] : sizes) axes.push_back({axis, size});
             new (self) Mesh(axes, ranks, name);
           })
      .def_static("parse", &Mesh::parse)
      .def_prop_ro("axes",
                   [](const Mesh& mesh) {
                     nb::dict sizes;
                     for (const Mesh::Axis& axis : mesh.axes()) sizes[axis.name.c_str()] = axis.size;
                     return sizes;
                   })
      .def_prop_ro("ranks", &Mesh::ranks)
      .def_prop_ro("name", &Mesh::name);
  nb::class_<ShardedTensor>(module, "ShardedTensor")
      .def(nb::init<const Tensor&, const Mesh&, std::string_view>(), WithoutGil())
      .def("local", &ShardedTensor::local)
      .def("local_shape", &ShardedTensor::local_shape)
      .def("reshard", &ShardedTensor::reshard, WithoutGil())
      .def("gather", &ShardedTensor::gather, WithoutGil())
      .def_prop_ro("dtype", &ShardedTensor::dtype)
      .def_prop_ro("shape", &ShardedTensor::shape)
      .def_prop_ro("mesh", &ShardedTensor::mesh, nb::rv_policy::copy)
      .def_prop_ro("dims", &ShardedTensor::dims);
}

}  // namespace

std::optional<Tensor> view_of(nb::handle array) { return wrapped<Tensor, HostArray>(array); }

nb::object numpy_array(const Tensor& tensor) {
  return exported<nb::numpy>(tensor, dlpack_type(tensor.dtype() == DType::BF16 ? DType::I16 : tensor.dtype()),
                             nb::device::cpu::value, 0);
}

void bind_tensors(nb::module_& module) {
  nb::enum_<DType> dtypes(module, "DType");
  for (size_t index = 0; index < kCodes.size(); ++index) {
    const auto dtype = static_cast<DType>(index);
    dtypes.value(std::string(to_string(dtype)).c_str(), dtype);
  }
  bind_host_tensor(module);
  bind_device_tensor(module);
  bind_sharded_tensor(module);
  module.def(
      "read_safetensors", [](const Path& path) { return read_safetensors(path); }, WithoutGil());
}

}  // namespace pirogue::python
