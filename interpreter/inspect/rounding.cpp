#include "interpreter/inspect/rounding.h"

#include <cmath>
#include <random>

#include "ir/host_tensor.h"
#include "ir/ops/narrow.h"
#include "ir/sharding/rule.h"
#include "kernels/kernel.h"

namespace pirogue {
namespace {

// They come in pairs of opposite signs, so that one of each pair crosses a threshold that is near.
constexpr int kRoundingTrials = 12;

bool holds_floats(const Tensor& tensor) {
  return (is_float(tensor.dtype()) || is_complex(tensor.dtype())) && !tensor.is_list() &&
         !tensor.is_selected_rows();
}

// Each takes in its neighbours, since a kernel's blocks begin anew in each row.
std::vector<double> peaks_of_blocks(const std::vector<double>& numbers) {
  std::vector<double> peaks(numbers.size() / kBlockDepth + 2);
  for (size_t i = 0; i < numbers.size(); ++i) {
    const size_t own = i / kBlockDepth;
    for (size_t block = own - std::min<size_t>(own, 1); block <= own + 1 && std::isfinite(numbers[i]);
         ++block)
      peaks[block] = std::max(peaks[block], std::fabs(numbers[i]));
  }
  return peaks;
}

// The rounding errors of one trial.
class Jitter {
 public:
  Jitter(int trial, double tolerance) : bits_(trial / 2), size_(trial % 2 == 0 ? tolerance : -tolerance) {}

  Tensor on_operand(const Tensor& tensor, double block_rounding) {
    if (!holds_floats(tensor)) return tensor;
    std::vector<double> numbers = numbers_of(tensor);
    const std::vector<double> peaks = block_rounding > 0 ? peaks_of_blocks(numbers) : std::vector<double>{};
    for (size_t i = 0; i < numbers.size(); ++i) {
      numbers[i] *= 1 + draw() / 4;
      if (!peaks.empty()) numbers[i] += draw() / std::fabs(size_) * block_rounding * peaks[i / kBlockDepth];
    }
    return with_numbers(tensor, numbers);
  }

  // The errors that do not shrink with the result.
  Tensor on_result(const Signature& op, const Tensor& first_operand, const Tensor& result) {
    if (!holds_floats(result)) return result;
    const Rule rule = rule_of(op);
    const auto is_windowed = [](const Factor& factor) { return factor.kind == FactorKind::Windowed; };
    std::vector<double> numbers = numbers_of(result);
    if (rule.amplifies && std::ranges::any_of(rule.factors, is_windowed)) {
      // A fast convolution transforms whole tiles, so each result has the rounding of its neighbours.
      const double typical = size_quantile(numbers, 0.5);
      for (double& number : numbers) number += draw() / 10 * typical;
    } else if (op.def->has(kElementwise) && op.operand_count() == 1 && rule.linear.empty() &&
               first_operand.dtype() == result.dtype()) {
      // A function such as gelu is a difference of terms of about its operand's size, or of 1.
      const std::vector<double> operands = numbers_of(first_operand);
      for (size_t i = 0; i < numbers.size(); ++i)
        numbers[i] += draw() / 100 * std::fmin(std::fabs(operands[i]), 1);
    }
    return with_numbers(result, numbers);
  }

 private:
  // Of either sign, and from half the tolerance to all of it.
  double draw() {
    const double uniform = static_cast<double>(bits_() >> 11) * 0x1p-53;
    return size_ * (uniform < 0.5 ? uniform - 1 : uniform);
  }

  static Tensor with_numbers(const Tensor& like, const std::vector<double>& numbers) {
    Tensor tensor = uninitialized_tensor(like.dtype(), like.shape());
    if (like.size() > 0)
      convert_elements(numbers.data(), is_complex(like.dtype()) ? DType::C128 : DType::F64, tensor.data(),
                       like.dtype(), like.size());
    return tensor.with_lod(like.lod());
  }

  std::mt19937_64 bits_;
  double size_;
};

Signature signature_in_run(const Module& module, const Op& op, const TensorOf& tensor_of) {
  Signature signature = signature_of(module, op);
  for (const AttrOperand& given : op.attr_operands)
    signature.attrs.set(given.name, attribute_from(*op.def->find_attr(given.name), tensor_of(given.value)));
  return signature;
}

std::vector<Tensor> operands_in_run(const Op& op, const TensorOf& tensor_of) {
  std::vector<Tensor> operands;
  for (const ValueId id : op.operands) operands.push_back(id == kNoValue ? Tensor() : tensor_of(id));
  return operands;
}

Tensor evaluate_ops(const Computation& computation, Jitter* jitter, cpu::ThreadPool& pool) {
  std::unordered_map<ValueId, Tensor> made;
  const auto tensor_of = [&](ValueId id) {
    return made.contains(id) ? made.at(id) : computation.operand(id);
  };
  for (const Op* op : computation.ops) {
    const Signature signature = signature_in_run(computation.module, *op, tensor_of);
    std::vector<Tensor> operands = operands_in_run(*op, tensor_of);
    const double block_rounding =
        op->def->fuses_as == FusesAs::MatrixProduct ? computation.block_rounding : 0;
    for (size_t i = 0; jitter != nullptr && i < operands.size(); ++i)
      operands[i] = jitter->on_operand(operands[i], block_rounding);
    std::vector<Tensor> results = evaluate(reference_kernels(), signature, operands, pool);
    if (jitter != nullptr && !operands.empty())
      results[0] = jitter->on_result(signature, operands[0], results[0]);
    for (size_t i = 0; i < op->results.size(); ++i) made[op->results[i]] = results.at(i);
  }
  return tensor_of(computation.result);
}

// A float may stray twice as far as a trial did. An integer, an infinity or a NaN must be just what one gave.
void add_slack(const Tensor& trial, const Tensor& expected, const Tensor& actual,
               std::vector<double>& slack) {
  const std::vector<double> tried = numbers_of(trial);
  const std::vector<double> exact = numbers_of(expected);
  const std::vector<double> got = numbers_of(actual);
  const bool are_floats = is_float(expected.dtype()) || is_complex(expected.dtype());
  for (size_t i = 0; i < slack.size(); ++i) {
    const double moved = std::fabs(tried[i] - exact[i]);
    if (are_floats && std::isfinite(moved)) {
      slack[i] = std::max(slack[i], 2 * moved);
    } else if (moved != 0 && (tried[i] == got[i] || (std::isnan(tried[i]) && std::isnan(got[i])))) {
      slack[i] = INFINITY;
    }
  }
}

}  // namespace

std::vector<Tensor> evaluate_plainly(const Module& module, const Op& op, const TensorOf& tensor_of,
                                     cpu::ThreadPool& pool) {
  return evaluate(reference_kernels(), signature_in_run(module, op, tensor_of),
                  operands_in_run(op, tensor_of), pool);
}

Tensor Computation::evaluate(cpu::ThreadPool& pool) const { return evaluate_ops(*this, nullptr, pool); }

Difference Computation::compare_within_rounding(const Tensor& actual, double tolerance,
                                                cpu::ThreadPool& pool) const {
  const Tensor expected = evaluate(pool);
  Difference difference = compare_each(actual, expected, tolerance);
  // The smallest numbers of f16 are that far apart, and stay so when they are widened.
  const bool passes_f16 =
      std::ranges::any_of(ops, [&](const Op* op) { return module.type(op->results[0]).dtype == DType::F16; });
  std::vector<double> slack(expected.size() * (is_complex(expected.dtype()) ? 2 : 1),
                            passes_f16 ? 0x1p-24 : 0);
  const bool rounds_blocks = block_rounding > 0 && std::ranges::any_of(ops, [](const Op* op) {
                               return op->def->fuses_as == FusesAs::MatrixProduct;
                             });
  for (int trial = 0; trial < kRoundingTrials && difference.first && tolerance > 0; ++trial) {
    Jitter jitter(trial, tolerance);
    Tensor tried;
    try {
      tried = evaluate_ops(*this, &jitter, pool);
    } catch (const Error&) {
      continue;  // it has moved an index or a size out of its range
    }
    if (!compare_each(actual, tried, tolerance).first) return {};
    if (*difference.first < 0 || tried.shape() != expected.shape()) continue;
    add_slack(tried, expected, actual, slack);
    // A block's rounding moves all of a row's results about equally, and a few trials may miss that in one.
    const std::vector<double> peaks = rounds_blocks ? peaks_of_blocks(slack) : std::vector<double>{};
    std::vector<double> pooled = slack;
    for (size_t i = 0; rounds_blocks && i < pooled.size(); ++i)
      pooled[i] = std::max(pooled[i], peaks[i / kBlockDepth]);
    difference = compare_each(actual, expected, tolerance, pooled);
  }
  return difference;
}

}  // namespace pirogue
