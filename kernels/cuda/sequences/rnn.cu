#include "kernels/common/rnn_cell.h"
#include "kernels/cuda/device.cuh"
#include "kernels/cuda/sequences/rnn.h"

namespace pirogue::cuda {
namespace {

constexpr int kMostGates = 4;

__global__ void read_lengths(const Indices given, int64_t* lengths, int64_t batch, int64_t steps,
                             const FaultSink fault) {
  const int64_t item = thread_number();
  if (item >= batch) return;
  const int64_t length = given.data != nullptr ? given[item] : steps;
  const bool fits = length >= 0 && length <= steps;
  if (!fits) report(fault, 0, length, steps);
  lengths[item] = fits ? length : 0;
}

// A warp for each unit of each sequence. It reads the hidden state from the output of the step before, which
// no thread of this launch writes.
template <class T>
__global__ void advance_units(const __grid_constant__ RnnLayer<T> layer, const Divider units, int64_t step) {
  const auto [item, unit] = units.divide(thread_number() / kWarp);
  if (item >= layer.batch || step >= layer.lengths[item]) return;
  const auto& own = layer.directions[blockIdx.y];
  const bool backward = blockIdx.y == 1;
  const int64_t size = layer.size, width = layer.direction_count * size;
  const int64_t row = (backward ? layer.lengths[item] - 1 - step : step) * layer.batch + item;
  T* output = layer.output + row * width + blockIdx.y * size;
  const T* before =
      step == 0 ? own.first_hidden + item * size : output + (backward ? 1 : -1) * layer.batch * width;

  const int lane = static_cast<int>(threadIdx.x) % kWarp;
  T from_hidden[kMostGates] = {};
  for (int64_t k = lane; k < size; k += kWarp) {
#pragma unroll
    for (int gate = 0; gate < kMostGates; ++gate) {
      if (gate < layer.gates) from_hidden[gate] += own.weight[(gate * size + unit) * size + k] * before[k];
    }
  }
  T from_input[kMostGates] = {};
#pragma unroll
  for (int gate = 0; gate < kMostGates; ++gate) {
    if (gate >= layer.gates) continue;
    from_hidden[gate] = reduce_lanes(from_hidden[gate], Plus{}) + own.bias[gate * size + unit];
    from_input[gate] = own.from_input[(row * layer.gates + gate) * size + unit];
  }
  if (lane != 0) return;
  const int64_t state = item * size + unit;
  output[unit] = own.last_hidden[state] =
      layer.gates == 4   ? scalar::lstm_step(from_input, from_hidden, 1, own.memory[state])
      : layer.gates == 3 ? scalar::gru_step(from_input, from_hidden, 1, before[unit])
                         : scalar::simple_rnn_step(from_input[0] + from_hidden[0], layer.rectifies);
}

}  // namespace

void launch_rnn_lengths(Indices given, int64_t* lengths, int64_t batch, int64_t steps, FaultSink fault,
                        cudaStream_t stream) {
  launch(read_lengths, thread_each(batch), stream, given, lengths, batch, steps, fault);
}

template <class T>
void launch_rnn_layer(const RnnLayer<T>& layer, cudaStream_t stream) {
  Grid grid = thread_each(layer.batch * layer.size * kWarp);
  grid.blocks_y = layer.direction_count;
  for (int64_t step = 0; step < layer.steps; ++step)
    launch(advance_units<T>, grid, stream, layer, Divider(layer.size), step);
}

template void launch_rnn_layer(const RnnLayer<float>&, cudaStream_t);
template void launch_rnn_layer(const RnnLayer<double>&, cudaStream_t);

}  // namespace pirogue::cuda
