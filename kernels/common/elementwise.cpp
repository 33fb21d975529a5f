#include "kernels/common/elementwise.h"

#include <cmath>
#include <limits>

#include "ir/host_tensor.h"
#include "ir/ops/support.h"
#include "kernels/common/axis_view.h"

namespace pirogue {
namespace {

// A float beyond the integers, such as the bound of a clip that has none, becomes the nearest of them.
Attribute within_integers(const Attribute& value) {
  const auto* number = value.get_if<double>();
  if (number == nullptr || std::fabs(*number) < 0x1p63) return value;
  return *number > 0 ? std::numeric_limits<int64_t>::max() : std::numeric_limits<int64_t>::min();
}

Shape slope_shape(const Signature& op) {
  const Shape& x = op.operand(0).shape;
  const std::string& mode = op.attrs.string("mode");
  if (mode == "all") return {};
  if (mode == "element") return {x.begin() + 1, x.end()};
  Shape shape(x.size(), 1);
  shape[channel_dim_of(op)] = op.operand(1).size();
  return shape;
}

}  // namespace

Tensor scalar_parameters(const Signature& op, DType dtype) {
  Tensor parameters(dtype, {2});
  for (size_t i = 0; i < std::min<size_t>(op.def->attrs.size(), 2); ++i) {
    const Attribute& given = op.attrs.at(op.def->attrs[i].name);
    const Tensor value = scalar_of(is_integer(dtype) ? within_integers(given) : given, dtype);
    convert_elements(value.data(), dtype, static_cast<std::byte*>(parameters.data()) + i * byte_size(dtype),
                     dtype, 1);
  }
  return parameters;
}

std::vector<Shape> broadcast_operand_shapes(const Signature& op) {
  std::vector<Shape> shapes;
  for (const std::optional<Type>& type : op.operands) shapes.push_back(type->shape);
  if (op.def->name == "prelu") shapes[1] = slope_shape(op);
  return shapes;
}

BroadcastWalk walk_of(const Shape& result, const std::vector<Shape>& shapes) {
  std::vector<Shape> strides;
  for (const Shape& shape : shapes) strides.push_back(broadcast_strides(shape, result));
  BroadcastWalk walk{{1}, std::vector<Shape>(shapes.size(), Shape{0})};
  for (size_t dim = 0; dim < result.size(); ++dim) {
    if (result[dim] == 1) continue;
    bool merges = true;
    for (size_t i = 0; i < shapes.size(); ++i)
      merges &= walk.strides[i].back() == strides[i][dim] * result[dim];
    if (!merges && walk.sizes.back() != 1) walk.sizes.push_back(1);
    walk.sizes.back() *= result[dim];
    for (size_t i = 0; i < shapes.size(); ++i) {
      walk.strides[i].resize(walk.sizes.size());
      walk.strides[i].back() = strides[i][dim];
    }
  }
  return walk;
}

}  // namespace pirogue
