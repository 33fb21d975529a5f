#include "kernels/cuda/device.cuh"
#include "kernels/cuda/sequences/sequence.h"

namespace pirogue::cuda {
namespace {

// A thread for each unit of each sequence.
template <class T>
__global__ void advance_sequences(const SequenceLstmCell cell, const Sequences sequences,
                                  const LstmTensors<T> tensors, const Divider units, int64_t step) {
  const auto [sequence, unit] = units.divide(thread_number());
  if (sequence >= sequences.count) return;
  const int64_t begin = sequences.offsets[sequence], end = sequences.offsets[sequence + 1];
  if (step >= end - begin) return;
  const int64_t size = cell.size;
  const int64_t row = cell.reverse ? end - 1 - step : begin + step;
  const int64_t earlier = (step == 0 ? sequence : cell.reverse ? row + 1 : row - 1) * size;
  const T* hidden = step == 0 ? tensors.first_hidden : tensors.hidden;
  const T* state = step == 0 ? tensors.first_cell : tensors.cell;

  T gates[4];
#pragma unroll
  for (int gate = 0; gate < 4; ++gate)
    gates[gate] = tensors.input[(4 * row + gate) * size + unit] + tensors.bias[gate * size + unit];
  for (int64_t k = 0; hidden != nullptr && k < size; ++k) {
#pragma unroll
    for (int gate = 0; gate < 4; ++gate)
      gates[gate] += hidden[earlier + k] * tensors.weight[(4 * k + gate) * size + unit];
  }
  cell.advance(gates, 1, tensors.bias + 4 * size + unit, state != nullptr ? state[earlier + unit] : T{0},
               tensors.cell[row * size + unit], tensors.hidden[row * size + unit]);
}

template <class T>
__global__ void pool_sequences(const SequencePool pooling, const Sequences sequences, const T* x, T* out,
                               const Divider width) {
  const int64_t at = thread_number();
  const auto [sequence, column] = width.divide(at);
  if (sequence >= sequences.count) return;
  const int64_t begin = sequences.offsets[sequence];
  out[at] = static_cast<T>(
      pooling.pool(x + begin * pooling.width + column, sequences.offsets[sequence + 1] - begin));
}

}  // namespace

template <class T>
void launch_lstm(const SequenceLstmCell& cell, const Sequences& sequences, const LstmTensors<T>& tensors,
                 cudaStream_t stream) {
  for (int64_t step = 0; step < sequences.longest; ++step)
    launch(advance_sequences<T>, thread_each(sequences.count * cell.size), stream, cell, sequences, tensors,
           Divider(cell.size), step);
}

template <class T>
void launch_sequence_pool(const SequencePool& pooling, const Sequences& sequences, const T* x, T* out,
                          cudaStream_t stream) {
  launch(pool_sequences<T>, thread_each(sequences.count * pooling.width), stream, pooling, sequences, x, out,
         Divider(pooling.width));
}

template void launch_lstm(const SequenceLstmCell&, const Sequences&, const LstmTensors<float>&, cudaStream_t);
template void launch_lstm(const SequenceLstmCell&, const Sequences&, const LstmTensors<double>&,
                          cudaStream_t);
template void launch_sequence_pool(const SequencePool&, const Sequences&, const float*, float*, cudaStream_t);
template void launch_sequence_pool(const SequencePool&, const Sequences&, const double*, double*,
                                   cudaStream_t);

}  // namespace pirogue::cuda
