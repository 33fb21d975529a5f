#pragma once

#include <cuda_runtime_api.h>

#include "kernels/cuda/element.h"

namespace pirogue::cuda {

// A tensor as [outer, length, inner]. Each line along `length` is normalised, or each of its places is a
// channel.
struct Lines {
  int64_t outer;
  int64_t length;
  int64_t inner;
};

template <class T>
void launch_softmax(const Lines& lines, bool logarithm, const T* x, T* result, cudaStream_t stream);

template <class T>
struct LayerNorm {
  const T* x;
  const T* scale;  // these two may be null
  const T* bias;
  T* result;
  Wide<T>* mean;
  Wide<T>* variance;
  Wide<T> epsilon;
};

// `inner` is 1.
template <class T>
void launch_layer_norm(const Lines& lines, const LayerNorm<T>& norm, cudaStream_t stream);

template <class T>
struct BatchNorm {
  const T* x;
  const T* mean;
  const T* variance;
  const T* scale;  // these two may be null
  const T* bias;
  T* result;
  Wide<T> epsilon;
};

template <class T>
void launch_batch_norm(const Lines& lines, const BatchNorm<T>& norm, cudaStream_t stream);

}  // namespace pirogue::cuda
