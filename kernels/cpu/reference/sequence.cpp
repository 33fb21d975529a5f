// The kernels for sequences of differing lengths.

#include "kernels/common/sequence.h"

#include <Eigen/Core>

#include "ir/host_tensor.h"
#include "kernels/kernel.h"

namespace pirogue::cpu {
namespace {

template <class T>
class SequenceLstm {
 public:
  explicit SequenceLstm(const Signature& op) : offsets_(sequence_offsets(op)), cell_(op), size_(cell_.size) {}

  void operator()(const KernelArgs& args) const {
    args.pool.run(static_cast<int64_t>(offsets_.size()) - 1, [&](int64_t sequence, int thread) {
      T* gates = static_cast<T*>(args.workspace) + thread * 4 * size_;
      const T* hidden = args.operands[1] != nullptr ? args.in<T>(1) + sequence * size_ : nullptr;
      const T* cell = args.operands[2] != nullptr ? args.in<T>(2) + sequence * size_ : nullptr;
      for (int64_t step = 0; step < offsets_[sequence + 1] - offsets_[sequence]; ++step) {
        const int64_t row = cell_.reverse ? offsets_[sequence + 1] - 1 - step : offsets_[sequence] + step;
        sum_gates(args.in<T>(0) + row * 4 * size_, hidden, args.in<T>(3), args.in<T>(4), gates);
        advance(gates, args.in<T>(4) + 4 * size_, cell, args.out<T>(0) + row * size_,
                args.out<T>(1) + row * size_);
        hidden = args.out<T>(0) + row * size_;
        cell = args.out<T>(1) + row * size_;
      }
    });
  }

 private:
  // A state that is null is zero.
  void sum_gates(const T* input, const T* hidden, const T* weight, const T* bias, T* gates) const {
    const int64_t count = 4 * size_;
    for (int64_t i = 0; i < count; ++i) gates[i] = input[i] + bias[i];
    for (int64_t k = 0; hidden != nullptr && k < size_; ++k) {
      const T factor = hidden[k];
      for (int64_t i = 0; i < count; ++i) gates[i] += factor * weight[k * count + i];
    }
  }

  void advance(const T* gates, const T* peepholes, const T* previous, T* hidden, T* cell) const {
    for (int64_t i = 0; i < size_; ++i) {
      cell_.advance(gates + i, size_, peepholes + i, previous != nullptr ? previous[i] : 0, cell[i],
                    hidden[i]);
    }
  }

  Ints offsets_;
  SequenceLstmCell cell_;
  int64_t size_;
};

std::optional<Kernel> bind_lstm(const Signature& op, int threads) {
  const DType dtype = op.result().dtype;
  const size_t workspace = threads * op.operand(0).shape[1] * byte_size(dtype);
  if (dtype == DType::F32) return Kernel{SequenceLstm<float>(op), workspace};
  if (dtype == DType::F64) return Kernel{SequenceLstm<double>(op), workspace};
  return std::nullopt;
}

std::optional<Kernel> bind_sequence_pool(const Signature& op, int /*threads*/) {
  if (op.result().dtype != DType::F64) return std::nullopt;
  return Kernel{[offsets = sequence_offsets(op), pooling = SequencePool(op)](const KernelArgs& args) {
    double* result = args.out<double>();
    for (size_t sequence = 0; sequence + 1 < offsets.size(); ++sequence) {
      const int64_t length = offsets[sequence + 1] - offsets[sequence];
      const double* rows = args.in<double>(0) + offsets[sequence] * pooling.width;
      for (int64_t i = 0; i < pooling.width; ++i) *result++ = pooling.pool(rows + i, length);
    }
  }};
}

// Only a lack of offsets leaves the result's size open.
std::vector<Tensor> refuse_without_offsets(const Signature& op, const std::vector<Tensor>& /*operands*/) {
  sequence_offsets(op);
  return {};
}

// The scores of going from one tag to another, and of the first and the last tag, which may be null.
struct Transitions {
  const double* between;
  const double* first;
  const double* last;
};

// Writes the best path of `length` tags and returns its score. Of equal scores the first tag wins.
double best_path(const double* potentials, const Transitions& transitions, int64_t tags, int64_t length,
                 int64_t* path) {
  Floats scores(potentials, potentials + tags);
  const auto add_row = [&](const double* row) {
    for (int64_t tag = 0; tag < tags && row != nullptr; ++tag) scores[tag] += row[tag];
  };
  add_row(transitions.first);
  Ints came_from(length * tags);
  for (int64_t step = 1; step < length; ++step) {
    const Floats before = scores;
    for (int64_t tag = 0; tag < tags; ++tag) {
      const auto via = [&](int64_t from) { return before[from] + transitions.between[from * tags + tag]; };
      int64_t& best = came_from[step * tags + tag];
      for (int64_t from = 1; from < tags; ++from) best = via(from) > via(best) ? from : best;
      scores[tag] = via(best) + potentials[step * tags + tag];
    }
  }
  if (length > 0) add_row(transitions.last);
  int64_t tag = std::max_element(scores.begin(), scores.end()) - scores.begin();
  const double score = scores[tag];
  for (int64_t step = length - 1; step >= 0; --step) {
    path[step] = tag;
    tag = came_from[step * tags + tag];
  }
  return score;
}

std::vector<Tensor> viterbi_decode(const Signature& op, const std::vector<Tensor>& operands) {
  const Shape& shape = operands[0].shape();
  const Floats potentials = to_doubles(operands[0]);
  const Floats table = to_doubles(operands[1]);
  Transitions transitions{table.data()};
  if (op.attrs.flag("include_bos_eos_tag"))
    transitions = {table.data(), &table[table.size() - shape[2]], &table[table.size() - 2 * shape[2]]};
  const Ints lengths = to_ints(operands[2]);
  int64_t longest = 0;
  for (const int64_t length : lengths) {
    if (length < 0 || length > shape[1])
      fail("a length is {}, but the potentials have {} steps", length, shape[1]);
    longest = std::max(longest, length);
  }
  Tensor paths(DType::I64, {shape[0], longest});
  Floats scores(shape[0]);
  for (int64_t item = 0; item < shape[0] && shape[1] > 0; ++item) {
    scores[item] = best_path(&potentials[item * shape[1] * shape[2]], transitions, shape[2], lengths[item],
                             paths.values<int64_t>().data() + item * longest);
  }
  return {converted(Tensor::of({shape[0]}, scores), op.result().dtype), paths};
}

std::vector<Tensor> crf_decoding(const Signature& op, const std::vector<Tensor>& operands) {
  const Floats emissions = to_doubles(operands[0]), table = to_doubles(operands[1]);
  const int64_t tags = operands[0].shape().back(), width = op.result().shape[1];
  Tensor paths(DType::I64, op.result().shape);
  const auto decode = [&](int64_t first, int64_t length) {
    if (length > 0)
      best_path(&emissions[first * tags], {&table[2 * tags], table.data(), &table[tags]}, tags, length,
                &paths.values<int64_t>()[first]);
  };
  if (op.has(2)) {
    const Ints lengths = to_ints(operands[2]);
    for (int64_t row = 0; row < std::ssize(lengths); ++row) {
      if (lengths[row] < 0 || lengths[row] > width)
        fail("a length is {}, but the emissions have {} steps", lengths[row], width);
      decode(row * width, lengths[row]);
    }
    return {paths};
  }
  const Ints& offsets = sequence_offsets(op);
  for (size_t i = 1; i < offsets.size(); ++i) decode(offsets[i - 1], offsets[i] - offsets[i - 1]);
  return {paths.with_lod({offsets})};
}

template <class T>
Tensor sequence_gru_in(const Signature& op, const std::vector<Tensor>& operands) {
  using Row = Eigen::Matrix<T, 1, Eigen::Dynamic>;
  using Rows = Eigen::Map<Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>;
  const Ints& offsets = sequence_offsets(op);
  const int64_t size = op.result().shape[1], rows = offsets.back();
  const auto operand = [&](int index, const Shape& shape) {
    return op.has(index) ? converted(operands[index], DTypeOf<T>::value) : Tensor(DTypeOf<T>::value, shape);
  };
  Tensor input = operand(0, {}), first = operand(1, {std::ssize(offsets), size}), weight = operand(2, {}),
         bias = operand(3, {3 * size});
  Tensor result(DTypeOf<T>::value, op.result().shape);
  const auto part = [](Tensor& tensor, int64_t start, int64_t height, int64_t width) {
    return Rows(static_cast<T*>(tensor.data()) + start, height, width);
  };
  const auto activated = [&](const char* attr, const Row& x) -> Row {
    const std::string& kind = op.attrs.string(attr);
    if (kind == "sigmoid") return x.array().logistic();
    if (kind == "tanh") return x.array().tanh();
    return kind == "relu" ? Row((x.array() < 0).select(T{0}, x)) : x;
  };
  for (int64_t sequence = 0; sequence + 1 < std::ssize(offsets); ++sequence) {
    Row state = part(first, sequence * size, 1, size);
    for (int64_t step = offsets[sequence]; step < offsets[sequence + 1]; ++step) {
      const int64_t row =
          op.attrs.flag("is_reverse") ? offsets[sequence] + offsets[sequence + 1] - 1 - step : step;
      const Row sums = part(input, 0, rows, 3 * size).row(row) + part(bias, 0, 1, 3 * size);
      const Row gates =
          activated("gate_activation", sums.head(2 * size) + state * part(weight, 0, size, 2 * size));
      const Row reset = gates.tail(size).cwiseProduct(state);
      const Row candidate =
          activated("activation", sums.tail(size) + reset * part(weight, 2 * size * size, size, size));
      const Row change = gates.head(size).cwiseProduct(candidate - state);
      state = op.attrs.flag("origin_mode") ? Row(candidate - change) : Row(state + change);
      part(result, row * size, 1, size) = state;
    }
  }
  return converted(result, op.result().dtype).with_lod({offsets});
}

std::vector<Tensor> sequence_gru(const Signature& op, const std::vector<Tensor>& operands) {
  return {op.result().dtype == DType::F64 ? sequence_gru_in<double>(op, operands)
                                          : sequence_gru_in<float>(op, operands)};
}

}  // namespace

void add_sequence_kernels(KernelLibrary& library) {
  library.add("lstm", bind_lstm);
  library.add("sequence_pool", bind_sequence_pool);
  library.add_host("sequence_pool", refuse_without_offsets);
  library.add_host("viterbi_decode", viterbi_decode);
  library.add_host("crf_decoding", crf_decoding);
  library.add_host("gru", sequence_gru);
}

}  // namespace pirogue::cpu
