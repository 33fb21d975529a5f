#pragma once

#include "ir/op_def.h"

namespace pirogue {

// The sizes of an `rnn`, and where its operands are.
struct RnnGeometry {
  enum Operand : int { kInput, kHidden, kCell, kLengths, kFirstWeight };
  enum class Mode : uint8_t { Lstm, Gru, Tanh, Relu };

  Mode mode = Mode::Tanh;
  int64_t steps = 0;
  int64_t batch = 0;
  int64_t inputs = 0;
  int64_t hidden = 0;
  int64_t layers = 1;
  int64_t directions = 1;

  // In the order input, forget, candidate, output for an LSTM, and reset, update, candidate for a GRU.
  int64_t gates() const { return mode == Mode::Lstm ? 4 : mode == Mode::Gru ? 3 : 1; }
  // A cell is one direction of one layer: layer * directions + direction.
  int64_t cells() const { return layers * directions; }
  int64_t inputs_of(int64_t cell) const { return cell < directions ? inputs : directions * hidden; }
  // The operand for the cell's input. That for its hidden state comes next.
  int weight(int64_t cell) const { return kFirstWeight + static_cast<int>(2 * cell); }
  int bias(int64_t cell) const { return weight(cells() + cell); }
};

RnnGeometry rnn_geometry(const Signature& op);

}  // namespace pirogue
