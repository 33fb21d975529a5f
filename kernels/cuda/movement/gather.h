#pragma once

#include <cuda_runtime_api.h>

#include "kernels/cuda/indices.h"
#include "kernels/cuda/runtime/fault.h"

namespace pirogue::cuda {

// Fills `result` with `slices` slices of `table`, or with zeros for those that it does not hold.
struct Gather {
  const void* table;
  Indices indices;
  void* result;
  int64_t slices;
  int64_t slice_bytes;
  FaultSink fault;
};

// The same indices pick along one dim of each of several tables.
struct PlacesInADim {
  IndexedDim dim;
  Divider index_count;
  int64_t padding;  // an index that gives zeros; -1 for none
};

// Places is PlacesInADim, CoordinateLists or PlacesAlongAxis.
template <class Places>
void launch_gather(const Gather& gather, const Places& places, cudaStream_t stream);

// Sets the ones of a result that is all zeros.
void launch_one_hot(Indices indices, int64_t count, const IndexedDim& classes, float* result, FaultSink fault,
                    cudaStream_t stream);

struct ShardIndex {
  static constexpr const char* kFault = "the index {0} is out of range for index_num {1}";

  int64_t total;
  int64_t first;  // of the shard's indices
  int64_t size;
  int64_t ignored;
};

void launch_shard_index(const ShardIndex& shard, const int64_t* indices, int64_t* result, int64_t count,
                        FaultSink fault, cudaStream_t stream);

// Keeps of each matrix the columns before row + `edge` if `lower`, or else the others.
struct Triangle {
  Divider columns;
  Divider rows;
  int64_t edge;
  bool lower;
  int64_t count;
  int64_t element_bytes;
};

void launch_triangle(const Triangle& triangle, const void* x, void* result, cudaStream_t stream);

}  // namespace pirogue::cuda
