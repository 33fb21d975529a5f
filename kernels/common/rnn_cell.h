#pragma once

// One step of one unit of an `rnn`, for CPU and CUDA kernels alike. Each takes the unit's sums for its gates,
// `stride` apart and in the order of RnnGeometry::gates, and returns its new hidden state.

#include "kernels/common/scalar_math.h"

namespace pirogue::scalar {

template <class T>
PIROGUE_SCALAR T lstm_step(const T* from_input, const T* from_hidden, int64_t stride, T& memory) {
  const auto gate = [&](int index) { return from_input[index * stride] + from_hidden[index * stride]; };
  memory = sigmoid(gate(1)) * memory + sigmoid(gate(0)) * std::tanh(gate(2));
  return sigmoid(gate(3)) * std::tanh(memory);
}

template <class T>
PIROGUE_SCALAR T gru_step(const T* from_input, const T* from_hidden, int64_t stride, T hidden) {
  const auto gate = [&](int index) { return from_input[index * stride] + from_hidden[index * stride]; };
  const T candidate = std::tanh(from_input[2 * stride] + sigmoid(gate(0)) * from_hidden[2 * stride]);
  return candidate + sigmoid(gate(1)) * (hidden - candidate);
}

template <class T>
PIROGUE_SCALAR T simple_rnn_step(T sum, bool rectifies) {
  return rectifies ? maximum(sum, T{0}) : std::tanh(sum);
}

}  // namespace pirogue::scalar
