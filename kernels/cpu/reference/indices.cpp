#include "kernels/cpu/reference/indices.h"

namespace pirogue::cpu {

IndexedDim::IndexedDim(const Signature& op, int64_t size) : held(size) {
  const IndexedPart part = indexed_part(op, size);
  offset = part.offset;
  global_size = part.global_size;
}

CoordinateLists::CoordinateLists(const Signature& op) : read_(op.operand(1)) {
  const Shape& shape = op.operand(0).shape;
  for (int64_t dim = 0; dim < op.operand(1).shape.back(); ++dim) {
    dims_.push_back(dim == 0 ? IndexedDim(op, shape[0]) : IndexedDim(shape[dim]));
  }
}

int64_t CoordinateLists::find(const void* indices, int64_t list) const {
  int64_t slice = 0;
  int64_t at = list * static_cast<int64_t>(dims_.size());
  for (const IndexedDim& dim : dims_) {
    const int64_t place = dim.find(read_(indices, at++));
    if (place < 0) return -1;
    slice = slice * dim.held + place;
  }
  return slice;
}

PlacesAlongAxis::PlacesAlongAxis(const Signature& op)
    : read_(op.operand(1)),
      view_(op.operand(0).shape, op.attrs.integer("axis")),
      dim_(op, view_.length),
      index_shape_(op.operand(1).shape),
      strides_(strides_of(op.operand(0).shape)) {
  const int rank = op.operand(0).rank();
  strides_[(op.attrs.integer("axis") + rank) % rank] = 0;
}

int64_t PlacesAlongAxis::find(const void* indices, int64_t at) const {
  const int64_t place = dim_.find(read_(indices, at));
  return place < 0 ? -1 : strided_offset(at, index_shape_, strides_) + place * view_.inner;
}

}  // namespace pirogue::cpu
