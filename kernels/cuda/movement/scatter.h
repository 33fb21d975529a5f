#pragma once

#include "kernels/common/merge.h"
#include "kernels/cuda/reductions/search.h"
#include "kernels/cuda/runtime/fault.h"
#include "kernels/cuda/strided_offsets.h"

namespace pirogue::cuda {

// x and the updates, both as lists of slices.
struct Scatter {
  int64_t updates = 0;
  Divider slice_size;
  StridedOffsets sources;  // each update's place among the slices of its tensor
  Merge merge;
};

// Writes the slice of x that each update goes to, or -1. Finder is CoordinateLists or PlacesAlongAxis.
template <class Finder>
void launch_find_targets(const Finder& finder, Indices indices, int64_t* targets, int64_t count,
                         FaultSink fault, cudaStream_t stream);

// `order` is the ranking of `targets`. T is a float type, int64_t or C128.
template <class T>
void launch_scatter(const Scatter& scatter, const int64_t* targets, const Ranked* order, const T* updates,
                    T* x, cudaStream_t stream);

}  // namespace pirogue::cuda
