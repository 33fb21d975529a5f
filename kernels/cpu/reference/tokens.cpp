// Host kernels that drop tokens from sequences, or align them with labels.

#include <algorithm>
#include <cmath>

#include "ir/ops/lod.h"
#include "kernels/cpu/reference/support.h"

namespace pirogue::cpu {
namespace {

// The tokens that `keeps` is true of, given their place and where their sequence begins.
template <class Keeps>
Tensor kept_tokens(const Signature& op, const Ints& tokens, const Keeps& keeps) {
  const Ints& offsets = offsets_of(op, 0);
  Ints kept, ends = {0};
  for (size_t i = 1; i < offsets.size(); ++i) {
    for (int64_t at = offsets[i - 1]; at < offsets[i]; ++at) {
      if (keeps(at, offsets[i - 1])) kept.push_back(tokens[at]);
    }
    ends.push_back(std::ssize(kept));
  }
  return converted(Tensor::of({ends.back(), 1}, kept), op.result().dtype).with_lod({ends});
}

std::vector<Tensor> sequence_erase(const Signature& op, const std::vector<Tensor>& operands) {
  const Ints tokens = to_ints(operands[0]);
  return {kept_tokens(op, tokens, [&](int64_t at, int64_t) {
    return std::ranges::count(op.attrs.ints("tokens"), tokens[at]) == 0;
  })};
}

std::vector<Tensor> ctc_align(const Signature& op, const std::vector<Tensor>& operands) {
  const Ints tokens = to_ints(operands[0]);
  const Tensor kept = kept_tokens(op, tokens, [&](int64_t at, int64_t begin) {
    return tokens[at] != op.attrs.integer("blank") &&
           !(op.attrs.flag("merge_repeated") && at > begin && tokens[at] == tokens[at - 1]);
  });
  return {kept.size() > 0 ? kept : converted(Tensor::of<int64_t>({1, 1}, {-1}), kept.dtype())};
}

int64_t checked_length(int64_t length, int64_t most) {
  if (length < 0 || length > most) fail("a length is {}, but there is room for {}", length, most);
  return length;
}

std::vector<Tensor> sequence_unpad(const Signature& op, const std::vector<Tensor>& operands) {
  const Shape& padded = operands[0].shape();
  Ints rows, offsets = {0};
  for (const int64_t length : to_ints(operands[1])) {
    for (int64_t step = 0; step < checked_length(length, padded[1]); ++step)
      rows.push_back((std::ssize(offsets) - 1) * padded[1] + step);
    offsets.push_back(std::ssize(rows));
  }
  Shape shape = op.result().shape;
  shape[0] = padded[0] * padded[1];
  const Tensor kept =
      evaluate("gather", {operands[0].reshaped(shape), Tensor::of({offsets.back()}, rows)})[0];
  return {offsets.size() > 1 ? kept.with_lod({offsets}) : kept};
}

double log_sum(double a, double b) {
  const double larger = std::max(a, b);
  return larger == -INFINITY ? larger : larger + std::log1p(std::exp(-std::fabs(a - b)));
}

// The paths through one text's states, which are its labels with a blank before, between and after them.
class Alignments {
 public:
  Alignments(std::span<const int64_t> labels, int64_t blank) : states_(2 * labels.size() + 1, blank) {
    for (size_t i = 0; i < labels.size(); ++i) states_[2 * i + 1] = labels[i];
  }

  // `rows` holds the log-probabilities of each step, and gets the loss's gradient by the logits.
  double loss(const std::vector<std::span<double>>& rows) const {
    const Floats before = reached(rows, false), after = reached(rows, true);
    const size_t count = states_.size();
    const double total = rows.empty() ? 0 : log_sum(after[0], count > 1 ? after[1] : -INFINITY);
    for (size_t step = 0; step < rows.size(); ++step) {
      const Floats logs(rows[step].begin(), rows[step].end());
      for (double& value : rows[step]) value = total == -INFINITY ? 0 : std::exp(value);
      for (size_t state = 0; state < count && total != -INFINITY; ++state) {
        const double through = before[step * count + state] + after[step * count + state];
        if (through != -INFINITY)
          rows[step][states_[state]] -= std::exp(through - logs[states_[state]] - total);
      }
    }
    return total == -INFINITY ? 0 : -total;
  }

 private:
  // By step and state, the log-probability of the paths from the start up to there, or from the end.
  Floats reached(const std::vector<std::span<double>>& rows, bool backward) const {
    const size_t count = states_.size();
    Floats sums(rows.size() * count, -INFINITY);
    const auto at = [&](size_t step, size_t state) {
      return backward ? sums.size() - 1 - (step * count + state) : step * count + state;
    };
    const auto label = [&](size_t state) { return states_[backward ? count - 1 - state : state]; };
    for (size_t step = 0; step < rows.size(); ++step) {
      for (size_t state = 0; state < count; ++state) {
        double sum = step > 0 ? sums[at(step - 1, state)] : state < 2 ? 0 : -INFINITY;
        if (step > 0 && state > 0) sum = log_sum(sum, sums[at(step - 1, state - 1)]);
        if (step > 0 && state > 1 && label(state) != label(state - 2))
          sum = log_sum(sum, sums[at(step - 1, state - 2)]);
        sums[at(step, state)] = sum + rows[backward ? rows.size() - 1 - step : step][label(state)];
      }
    }
    return sums;
  }

  Ints states_;
};

std::vector<Tensor> ctc_loss(const Signature& op, const std::vector<Tensor>& operands) {
  const Shape& shape = operands[0].shape();
  const int64_t batch = shape[1], classes = shape[2], width = operands[1].shape()[1];
  Floats logs = to_doubles(evaluate("log_softmax", {converted(operands[0], DType::F64)})[0]), losses;
  const Ints labels = to_ints(operands[1]), steps = to_ints(operands[2]), lengths = to_ints(operands[3]);
  for (int64_t text = 0; text < batch; ++text) {
    const auto own = std::span(labels).subspan(text * width, checked_length(lengths[text], width));
    for (const int64_t label : own) {
      if (label < 0 || label >= classes) fail("the label {} is not among the {} classes", label, classes);
    }
    std::vector<std::span<double>> rows;
    for (int64_t step = 0; step < shape[0]; ++step)
      rows.push_back(std::span(logs).subspan((step * batch + text) * classes, classes));
    for (int64_t step = checked_length(steps[text], shape[0]); step < shape[0]; ++step)
      std::ranges::fill(rows[step], 0);
    rows.resize(steps[text]);
    losses.push_back(Alignments(own, op.attrs.integer("blank")).loss(rows));
  }
  return {converted(Tensor::of({batch, 1}, losses), op.result().dtype),
          converted(Tensor::of(shape, logs), op.result().dtype)};
}

}  // namespace

void add_tokens_kernels(KernelLibrary& library) {
  library.add_host("ctc_align", ctc_align);
  library.add_host("sequence_erase", sequence_erase);
  library.add_host("sequence_unpad", sequence_unpad);
  library.add_host("warpctc", ctc_loss);
}

}  // namespace pirogue::cpu
