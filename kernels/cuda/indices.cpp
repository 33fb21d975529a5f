#include "kernels/cuda/indices.h"

#include "ir/ops/support.h"
#include "kernels/common/op_reading.h"

namespace pirogue::cuda {

static_assert(kMostIndexedDims == kMaxRank);

IndexedDim indexed_dim_of(const Signature& op, int64_t size) {
  const IndexedPart part = indexed_part(op, size);
  return {size, part.offset, part.global_size, true};
}

CoordinateLists coordinate_lists_of(const Signature& op) {
  const Shape& shape = op.operand(0).shape;
  CoordinateLists lists{.length = static_cast<int>(op.operand(1).shape.back())};
  for (int dim = 0; dim < lists.length; ++dim)
    lists.dims[dim] = dim == 0 ? indexed_dim_of(op, shape[0]) : IndexedDim{shape[dim], 0, shape[dim], true};
  return lists;
}

PlacesAlongAxis places_along_axis_of(const Signature& op) {
  const Shape& sizes = op.operand(1).shape;
  const Shape strides = strides_of(op.operand(0).shape);
  const int axis = axis_of(op);
  const AxisView view(op.operand(0).shape, axis);
  PlacesAlongAxis places{.dim = indexed_dim_of(op, view.length), .axis_stride = view.inner};
  for (int dim = static_cast<int>(sizes.size()); dim-- > 0;) {
    if (sizes[dim] == 1) continue;
    places.sizes[places.rank] = Divider(sizes[dim]);
    places.strides[places.rank++] = dim == axis ? 0 : strides[dim];
  }
  return places;
}

}  // namespace pirogue::cuda
