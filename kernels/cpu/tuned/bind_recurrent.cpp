// The `rnn` op. The inputs of all steps go through one product; only the hidden state's product is left for
// each step, on weights that are packed once in a run.

#include <algorithm>
#include <utility>

#include "ir/ops/recurrent.h"
#include "kernels/cpu/tuned/binding.h"
#include "kernels/cpu/tuned/gemm.h"

namespace pirogue::cpu::tuned {
namespace {

using Kind = Activation::Kind;
using Mode = RnnGeometry::Mode;

class Recurrent {
 public:
  Recurrent(const RnnGeometry& rnn, int threads)
      : rnn_(rnn),
        rows_(rnn.steps * rnn.batch),
        gates_(rnn.gates() * rnn.hidden),
        width_(rnn.directions * rnn.hidden) {
    const auto reserve = [&](int64_t floats) {
      return std::exchange(floats_, floats_ + round_up(floats, kPanelColumns));
    };
    input_weights_ = reserve(packed_floats(std::max(rnn.inputs, width_), gates_));
    hidden_weights_ = reserve(rnn.directions * packed_floats(rnn.hidden, gates_));
    projected_ = reserve(rnn.directions * rows_ * gates_);
    spare_output_ = reserve(rows_ * width_);
    thread_gates_ = reserve(threads * round_up(gates_, kPanelColumns));
  }

  size_t workspace_bytes() const { return floats_ * sizeof(float); }

  void operator()(const KernelArgs& args) const {
    const int64_t state_size = rnn_.cells() * rnn_.batch * rnn_.hidden;
    std::copy_n(args.in<float>(RnnGeometry::kHidden), state_size, args.out<float>(1));
    if (rnn_.mode == Mode::Lstm)
      std::copy_n(args.in<float>(RnnGeometry::kCell), state_size, args.out<float>(2));
    const float* input = args.in<float>(RnnGeometry::kInput);
    for (int64_t layer = 0; layer < rnn_.layers; ++layer) {
      const int64_t first_cell = layer * rnn_.directions;
      for (int64_t cell = first_cell; cell < first_cell + rnn_.directions; ++cell) prepare(args, cell, input);
      // The input has been read in full, so the output may take its place.
      float* output = layer + 1 == rnn_.layers ? args.out<float>(0) : scratch_of(args) + spare_output_;
      args.pool.run(rnn_.directions * rnn_.batch, [&](int64_t task, int thread) {
        walk(args, first_cell + task / rnn_.batch, task % rnn_.batch, output,
             scratch_of(args) + thread_gates_ + thread * round_up(gates_, kPanelColumns));
      });
      input = output;
    }
  }

 private:
  float* hidden_weights(const KernelArgs& args, int64_t cell) const {
    return scratch_of(args) + hidden_weights_ + cell % rnn_.directions * packed_floats(rnn_.hidden, gates_);
  }
  float* projected(const KernelArgs& args, int64_t cell) const {
    return scratch_of(args) + projected_ + cell % rnn_.directions * rows_ * gates_;
  }

  void prepare(const KernelArgs& args, int64_t cell, const float* input) const {
    const auto pack = [&](int operand, int64_t depth, float* to) {
      return pack_matrix(kernels_, args.pool, {args.in<float>(operand), 1, depth}, depth, gates_, to);
    };
    pack(rnn_.weight(cell) + 1, rnn_.hidden, hidden_weights(args, cell));
    gemm(kernels_, args.pool, input, rows_,
         pack(rnn_.weight(cell), rnn_.inputs_of(cell), scratch_of(args) + input_weights_),
         {.bias = args.in<float>(rnn_.bias(cell))}, projected(args, cell));
  }

  // Runs one cell along one sequence.
  void walk(const KernelArgs& args, int64_t cell, int64_t item, float* output, float* gates) const {
    const int64_t direction = cell % rnn_.directions;
    const int64_t state = (cell * rnn_.batch + item) * rnn_.hidden;
    const PackedMatrix weights{hidden_weights(args, cell), rnn_.hidden, gates_};
    float* hidden = args.out<float>(1) + state;
    for (int64_t step = 0; step < rnn_.steps; ++step) {
      const int64_t row = (direction == 0 ? step : rnn_.steps - 1 - step) * rnn_.batch + item;
      const float* from_input = projected(args, cell) + row * gates_;
      multiply_rows(kernels_, hidden, 0, 1, rnn_.hidden, weights, {0, gates_},
                    {.bias = args.in<float>(rnn_.bias(cell) + 1)}, gates, gates_);
      if (rnn_.mode == Mode::Lstm) {
        advance_lstm(from_input, gates, hidden, args.out<float>(2) + state);
      } else {
        advance_gru(from_input, gates, hidden);
      }
      std::copy_n(hidden, rnn_.hidden, output + row * width_ + direction * rnn_.hidden);
    }
  }

  void advance_lstm(const float* from_input, float* gates, float* hidden, float* memory) const {
    const int64_t size = rnn_.hidden;
    for (int64_t i = 0; i < gates_; ++i) gates[i] += from_input[i];
    apply(Kind::kSigmoid, gates, gates, 2 * size);
    apply(Kind::kTanh, gates + 2 * size, gates + 2 * size, size);
    apply(Kind::kSigmoid, gates + 3 * size, gates + 3 * size, size);
    for (int64_t i = 0; i < size; ++i)
      memory[i] = gates[size + i] * memory[i] + gates[i] * gates[2 * size + i];
    apply(Kind::kTanh, memory, hidden, size);
    for (int64_t i = 0; i < size; ++i) hidden[i] *= gates[3 * size + i];
  }

  void advance_gru(const float* from_input, float* gates, float* hidden) const {
    const int64_t size = rnn_.hidden;
    float* candidate = gates + 2 * size;
    for (int64_t i = 0; i < 2 * size; ++i) gates[i] += from_input[i];
    apply(Kind::kSigmoid, gates, gates, 2 * size);
    for (int64_t i = 0; i < size; ++i) candidate[i] = from_input[2 * size + i] + gates[i] * candidate[i];
    apply(Kind::kTanh, candidate, candidate, size);
    for (int64_t i = 0; i < size; ++i)
      hidden[i] = candidate[i] + gates[size + i] * (hidden[i] - candidate[i]);
  }

  void apply(Kind kind, const float* x, float* y, int64_t count) const {
    kernels_.activate(x, y, 1, count, count, {.activation = {kind}});
  }

  const VectorKernels& kernels_ = best_vector_kernels();
  RnnGeometry rnn_;
  int64_t rows_;
  int64_t gates_;
  int64_t width_;
  // Places in the workspace, and its size, in floats.
  int64_t input_weights_ = 0;
  int64_t hidden_weights_ = 0;
  int64_t projected_ = 0;
  int64_t spare_output_ = 0;
  int64_t thread_gates_ = 0;
  int64_t floats_ = 0;
};

std::optional<Kernel> bind_rnn(const Signature& op, int threads) {
  if (op.has(RnnGeometry::kLengths) || !all_filled_f32(op)) return std::nullopt;
  const RnnGeometry rnn = rnn_geometry(op);
  // A single row would not repay the packing.
  if ((rnn.mode != Mode::Lstm && rnn.mode != Mode::Gru) || rnn.steps * rnn.batch == 1) return std::nullopt;
  const Recurrent recurrent(rnn, threads);
  return Kernel{recurrent, recurrent.workspace_bytes()};
}

}  // namespace

void add_recurrent_kernels(KernelLibrary& library) { library.add("rnn", bind_rnn); }

}  // namespace pirogue::cpu::tuned
