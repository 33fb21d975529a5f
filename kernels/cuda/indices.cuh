#pragma once

// Each of these gives -1 if another part has the place. If none has, it also reports cause 0.

#include "kernels/cuda/device.cuh"
#include "kernels/cuda/indices.h"

namespace pirogue::cuda {

// The place of a global index in the part.
__device__ __forceinline__ int64_t find_place(const IndexedDim& dim, int64_t index, const FaultSink& fault) {
  if (index < (dim.wraps ? -dim.global_size : 0) || index >= dim.global_size) {
    report(fault, 0, index, dim.global_size);
    return -1;
  }
  const int64_t place = (index < 0 ? index + dim.global_size : index) - dim.offset;
  return place >= 0 && place < dim.held ? place : -1;
}

// The number of the slice that list `list` names.
__device__ __forceinline__ int64_t find_place(const CoordinateLists& lists, const Indices& indices,
                                              int64_t list, const FaultSink& fault) {
  int64_t slice = 0;
#pragma unroll 1
  for (int i = 0; i < lists.length; ++i) {
    const int64_t place = find_place(lists.dims[i], indices[list * lists.length + i], fault);
    if (place < 0) return -1;
    slice = slice * lists.dims[i].held + place;
  }
  return slice;
}

// The offset of the element that index number `at` names.
__device__ __forceinline__ int64_t find_place(const PlacesAlongAxis& places, const Indices& indices,
                                              int64_t at, const FaultSink& fault) {
  const int64_t place = find_place(places.dim, indices[at], fault);
  if (place < 0) return -1;
  int64_t offset = place * places.axis_stride;
#pragma unroll 1
  for (int i = 0; i < places.rank; ++i) {
    const Divider::Result split = places.sizes[i].divide(at);
    offset += split.remainder * places.strides[i];
    at = split.quotient;
  }
  return offset;
}

}  // namespace pirogue::cuda
