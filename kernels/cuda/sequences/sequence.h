#pragma once

#include <cuda_runtime_api.h>

#include "kernels/common/sequence.h"

namespace pirogue::cuda {

struct Sequences {
  const int64_t* offsets;
  int64_t count;
  int64_t longest;
};

template <class T>
struct LstmTensors {
  const T* input;
  const T* first_hidden;  // these two are zero if they are null
  const T* first_cell;
  const T* weight;
  const T* bias;
  T* hidden;
  T* cell;
};

// In these, T is float or double.

template <class T>
void launch_lstm(const SequenceLstmCell& cell, const Sequences& sequences, const LstmTensors<T>& tensors,
                 cudaStream_t stream);

template <class T>
void launch_sequence_pool(const SequencePool& pooling, const Sequences& sequences, const T* x, T* out,
                          cudaStream_t stream);

}  // namespace pirogue::cuda
