#pragma once

// Sorting and searching along lines. In all of these T is F16, BF16, float, double, int32_t or int64_t.

#include <cuda_runtime_api.h>

#include "kernels/cuda/reductions/lines.h"

namespace pirogue::cuda {

// An element's place in its line, and a number that rises with its rank. No two of a line are equal, so they
// have just one order.
struct alignas(16) Ranked {
  uint64_t key;
  int64_t index;
};

// Finds the first `count` elements of each line, in argsort's order.
struct Sort {
  AxisLines lines;
  int64_t count;
  bool descending;

  size_t workspace_bytes() const;
};

// Returns where in the workspace they will lie, line after line.
template <class T>
const Ranked* launch_ranking(const Sort& sort, const T* x, void* workspace, cudaStream_t stream);
// The results are as x, but for the length of their lines.
template <class T>
void launch_sort(const Sort& sort, const T* x, T* values, int64_t* indices, void* workspace,
                 cudaStream_t stream);

// Finds the first extreme of each line. NaN loses to every number.
struct ArgExtreme {
  AxisLines lines;
  bool largest;
  bool wide;  // whether the result is of i64, or else of i32

  size_t workspace_bytes() const;
};

template <class T>
void launch_arg_extreme(const ArgExtreme& search, const T* x, void* out, void* workspace,
                        cudaStream_t stream);

}  // namespace pirogue::cuda
