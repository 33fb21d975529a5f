#include "tests/kernels/tuned/cases.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace pirogue::cpu::tuned {

int64_t Case::between(int64_t low, int64_t high) { return low + random() % (high - low + 1); }

int64_t Case::one_of(std::initializer_list<int64_t> choices) {
  return choices.begin()[random() % choices.size()];
}

std::vector<float> Case::floats(int64_t count, float largest) {
  std::vector<float> values(count);
  for (float& value : values) value = largest * static_cast<float>(between(-10000, 10000)) / 10000;
  return values;
}

std::vector<float> Case::unwritten(int64_t count) { return std::vector<float>(count, NAN); }

void for_each_case(int seeds, const std::function<void(Case&)>& check) {
  std::vector<VectorKernels> sets(supported_vector_kernels().begin(), supported_vector_kernels().end());
  sets.push_back(sixteen_lane_kernels());
  ThreadPool pools[] = {ThreadPool(1), ThreadPool(2), ThreadPool(3)};
  for (const VectorKernels& kernels : sets) {
    for (int seed = 0; seed < seeds && !testing::Test::HasFailure(); ++seed) {
      SCOPED_TRACE(testing::Message() << kernels.name << ", seed " << seed);
      Case generated{kernels, pools[seed % 3], std::mt19937(seed)};
      check(generated);
    }
  }
}

void expect_close(const std::vector<float>& actual, const std::vector<double>& expected, double tolerance) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t index = 0; index < actual.size(); ++index) {
    const float got = actual[index];
    const auto want = static_cast<float>(expected[index]);
    const bool close = std::isfinite(want) ? std::abs(got - want) <= tolerance * std::max(1.F, std::abs(want))
                                           : got == want || (std::isnan(got) && std::isnan(want));
    if (!close) FAIL() << "element " << index << " is " << got << ", not " << want;
  }
}

const std::vector<Activation>& all_activations() {
  using Kind = Activation::Kind;
  static const std::vector<Activation> all = {{Kind::kNone},
                                              {Kind::kClamp, 0, INFINITY},
                                              {Kind::kClamp, 0, 6},
                                              {Kind::kLeakyRelu, 0.1F},
                                              {Kind::kHardSigmoid, 0.2F, 0.5F},
                                              {Kind::kHardSwish},
                                              {Kind::kSigmoid},
                                              {Kind::kSwish},
                                              {Kind::kTanh},
                                              {Kind::kGeluErf},
                                              {Kind::kGeluTanh},
                                              {Kind::kExp}};
  return all;
}

double activated(const Activation& activation, double x) {
  using Kind = Activation::Kind;
  switch (activation.kind) {
    case Kind::kNone:
      return x;
    case Kind::kClamp:
      return std::clamp<double>(x, activation.alpha, activation.beta);
    case Kind::kLeakyRelu:
      return x < 0 ? x * activation.alpha : x;
    case Kind::kHardSigmoid:
      return std::clamp(x * activation.alpha + activation.beta, 0., 1.);
    case Kind::kHardSwish:
      return x * std::clamp(x + 3, 0., 6.) / 6;
    case Kind::kSigmoid:
      return 1 / (1 + std::exp(-x));
    case Kind::kSwish:
      return x / (1 + std::exp(-x));
    case Kind::kTanh:
      return std::tanh(x);
    case Kind::kGeluErf:
      return x * (1 + std::erf(x / std::numbers::sqrt2)) / 2;
    case Kind::kGeluTanh:
      return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
    case Kind::kExp:
      return std::exp(x);
    case Kind::kPrelu:  // its slopes are no part of the activation
      break;
  }
  return NAN;
}

RandomEpilogue::RandomEpilogue(Case& source, int64_t rows, int64_t columns)
    : columns_(columns), activation_(all_activations()[source.between(0, all_activations().size() - 1)]) {
  if (source.coin()) bias_ = source.floats(columns);
  if (source.coin()) residual_ = source.floats(rows * columns);
  if (source.between(0, 3) == 0) {
    scale_ = source.floats(columns);
    shift_ = source.floats(columns);
    scales_first_ = source.coin();
  }
}

Epilogue RandomEpilogue::get() const {
  const auto data = [](const std::vector<float>& values) { return values.empty() ? nullptr : values.data(); };
  return {data(bias_), data(residual_), activation_, data(scale_), data(shift_), scales_first_};
}

std::vector<double> RandomEpilogue::applied_to(std::vector<double> sums) const {
  for (size_t index = 0; index < sums.size(); ++index) {
    double& value = sums[index];
    if (!bias_.empty()) value += bias_[index % columns_];
    if (!residual_.empty()) value += residual_[index];
    if (!scales_first_) value = activated(activation_, value);
    if (!scale_.empty()) value = value * scale_[index % columns_] + shift_[index % columns_];
    if (scales_first_) value = activated(activation_, value);
  }
  return sums;
}

}  // namespace pirogue::cpu::tuned
