// Recurrent layers over padded batches.

#include "ir/host_tensor.h"
#include "ir/ops/recurrent.h"
#include "kernels/common/rnn_cell.h"
#include "kernels/kernel.h"

namespace pirogue::cpu {
namespace {

using Mode = RnnGeometry::Mode;

// result = weight * vector + bias, for a weight of `rows` by `columns`.
template <class T>
void project(const T* weight, const T* bias, const T* vector, int64_t rows, int64_t columns, T* result) {
  constexpr int64_t kLanes = 8;  // independent sums, which the compiler may then vectorise
  for (int64_t row = 0; row < rows; ++row, weight += columns) {
    T sums[kLanes] = {};
    int64_t column = 0;
    for (; column + kLanes <= columns; column += kLanes) {
      for (int64_t lane = 0; lane < kLanes; ++lane)
        sums[lane] += weight[column + lane] * vector[column + lane];
    }
    T total = bias[row];
    for (; column < columns; ++column) total += weight[column] * vector[column];
    for (const T sum : sums) total += sum;
    result[row] = total;
  }
}

template <class T>
class Rnn {
 public:
  Rnn(const Signature& op, int threads) : rnn_(rnn_geometry(op)), threads_(threads) {
    if (op.has(RnnGeometry::kLengths)) lengths_dtype_ = op.operand(RnnGeometry::kLengths).dtype;
  }

  // The lengths, each thread's gates, and the outputs of one layer.
  size_t workspace_bytes() const {
    return rnn_.batch * sizeof(int64_t) +
           (threads_ * 2 * gate_size() + rnn_.steps * rnn_.batch * width()) * sizeof(T);
  }

  void operator()(const KernelArgs& args) const {
    auto* lengths = static_cast<int64_t*>(args.workspace);
    T* gates = reinterpret_cast<T*>(lengths + rnn_.batch);
    T* spare = gates + threads_ * 2 * gate_size();
    read_lengths(args, lengths);
    const int64_t state_size = rnn_.cells() * rnn_.batch * rnn_.hidden;
    std::copy_n(args.in<T>(RnnGeometry::kHidden), state_size, args.out<T>(1));
    if (rnn_.mode == Mode::Lstm) std::copy_n(args.in<T>(RnnGeometry::kCell), state_size, args.out<T>(2));

    const T* input = args.in<T>(RnnGeometry::kInput);
    for (int64_t layer = 0; layer < rnn_.layers; ++layer) {
      // Layers take turns with the two buffers, so that the last writes the result.
      T* output = (rnn_.layers - layer) % 2 == 1 ? args.out<T>(0) : spare;
      std::fill_n(output, rnn_.steps * rnn_.batch * width(), T{0});
      args.pool.run(rnn_.directions * rnn_.batch, [&](int64_t task, int thread) {
        const int64_t item = task % rnn_.batch;
        walk(args, layer * rnn_.directions + task / rnn_.batch, item, lengths[item], input, output,
             gates + thread * 2 * gate_size());
      });
      input = output;
    }
  }

 private:
  int64_t gate_size() const { return rnn_.gates() * rnn_.hidden; }
  int64_t width() const { return rnn_.directions * rnn_.hidden; }

  void read_lengths(const KernelArgs& args, int64_t* lengths) const {
    std::fill_n(lengths, rnn_.batch, rnn_.steps);
    if (lengths_dtype_)
      convert_elements(args.operands[RnnGeometry::kLengths], *lengths_dtype_, lengths, DType::I64,
                       rnn_.batch);
    for (int64_t item = 0; item < rnn_.batch; ++item) {
      if (lengths[item] < 0 || lengths[item] > rnn_.steps)
        fail("a sequence length is {}, but x has {} steps", lengths[item], rnn_.steps);
    }
  }

  // Runs one cell along one sequence.
  void walk(const KernelArgs& args, int64_t cell, int64_t item, int64_t length, const T* input, T* output,
            T* gates) const {
    const int64_t direction = cell % rnn_.directions;
    const int64_t state = (cell * rnn_.batch + item) * rnn_.hidden;
    const int64_t inputs = rnn_.inputs_of(cell);
    const int weight = rnn_.weight(cell);
    const int bias = rnn_.bias(cell);
    T* hidden = args.out<T>(1) + state;
    for (int64_t step = 0; step < length; ++step) {
      const int64_t row = (direction == 0 ? step : length - 1 - step) * rnn_.batch + item;
      project(args.in<T>(weight), args.in<T>(bias), input + row * inputs, gate_size(), inputs, gates);
      project(args.in<T>(weight + 1), args.in<T>(bias + 1), hidden, gate_size(), rnn_.hidden,
              gates + gate_size());
      advance(gates, gates + gate_size(), hidden, rnn_.mode == Mode::Lstm ? args.out<T>(2) + state : nullptr);
      std::copy_n(hidden, rnn_.hidden, output + row * width() + direction * rnn_.hidden);
    }
  }

  void advance(const T* from_input, const T* from_hidden, T* hidden, T* memory) const {
    const int64_t size = rnn_.hidden;
    for (int64_t i = 0; i < size; ++i) {
      if (rnn_.mode == Mode::Lstm) {
        hidden[i] = scalar::lstm_step(from_input + i, from_hidden + i, size, memory[i]);
      } else if (rnn_.mode == Mode::Gru) {
        hidden[i] = scalar::gru_step(from_input + i, from_hidden + i, size, hidden[i]);
      } else {
        hidden[i] = scalar::simple_rnn_step(from_input[i] + from_hidden[i], rnn_.mode == Mode::Relu);
      }
    }
  }

  RnnGeometry rnn_;
  int64_t threads_;
  std::optional<DType> lengths_dtype_;
};

template <class T>
Kernel rnn_kernel(const Signature& op, int threads) {
  const Rnn<T> rnn(op, threads);
  return {rnn, rnn.workspace_bytes()};
}

std::optional<Kernel> bind_rnn(const Signature& op, int threads) {
  if (op.result().dtype == DType::F32) return rnn_kernel<float>(op, threads);
  if (op.result().dtype == DType::F64) return rnn_kernel<double>(op, threads);
  return std::nullopt;
}

}  // namespace

void add_rnn_kernels(KernelLibrary& library) { library.add("rnn", bind_rnn); }

}  // namespace pirogue::cpu
