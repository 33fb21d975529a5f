#pragma once

#include <cuda_runtime_api.h>

#include "kernels/cuda/element.h"
#include "kernels/cuda/runtime/fault.h"

namespace pirogue::cuda {

// One layer of an `rnn`. The number of gates tells an LSTM (4) from a GRU (3) and a plain one (1).
template <class T>
struct RnnLayer {
  struct Direction {
    const T* from_input;  // [steps, batch, gates * size], with its bias
    const T* weight;      // those for the hidden state
    const T* bias;
    const T* first_hidden;  // [batch, size]
    T* last_hidden;
    T* memory;  // of an LSTM, updated in place
  };

  int64_t steps;
  int64_t batch;
  int64_t size;
  int gates;
  bool rectifies;
  int direction_count;
  Direction directions[2];
  const int64_t* lengths;
  T* output;  // [steps, batch, directions * size], zeros to begin with
};

// Copies the given lengths, or if there are none gives each sequence all steps. One that is out of range is a
// fault, and is taken as 0.
void launch_rnn_lengths(Indices given, int64_t* lengths, int64_t batch, int64_t steps, FaultSink fault,
                        cudaStream_t stream);

// T is float or double.
template <class T>
void launch_rnn_layer(const RnnLayer<T>& layer, cudaStream_t stream);

}  // namespace pirogue::cuda
