#include "kernels/cpu/tuned/streaming.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "tests/kernels/tuned/cases.h"

namespace pirogue::cpu::tuned {
namespace {

TEST(TunedActivation, MatchesScalarMathsOverTheWholeRange) {
  for_each_case(3, [](Case& c) {
    std::vector<float> x = {0,    NAN, INFINITY, -INFINITY, 88.7F,  88.8F, -87,
                            -104, 200, -200,     3e38F,     -3e38F, 1e-30F};
    for (float largest : {0.5F, 6.F, 100.F}) {
      for (float value : c.floats(500, largest)) x.push_back(value);
    }
    for (const Activation& activation : all_activations()) {
      SCOPED_TRACE(static_cast<int>(activation.kind));
      std::vector<double> expected;
      for (float value : x) expected.push_back(activated(activation, value));
      std::vector<float> y(x.size(), 99);
      activate(c.kernels, c.pool, x.data(), std::ssize(x), 1, {.activation = activation}, y.data());
      expect_close(y, expected, 1e-6);
    }
  });
}

TEST(TunedSoftmax, MatchesPlainLoops) {
  for_each_case(60, [](Case& c) {
    const int64_t rows = c.between(1, 5), columns = c.one_of({1, 2, 15, 16, 37, 5001});
    std::vector<float> x = c.floats(rows * columns, static_cast<float>(c.one_of({3, 300})));
    const float oddities[] = {0, -INFINITY, INFINITY, NAN};
    x[c.between(0, columns - 1)] = oddities[c.between(0, 3)];
    std::vector<double> expected;
    for (const float* row = x.data(); row < x.data() + x.size(); row += columns) {
      const double peak = *std::max_element(row, row + columns);
      double total = 0;
      for (int64_t i = 0; i < columns; ++i) total += std::exp(row[i] - peak);
      for (int64_t i = 0; i < columns; ++i) expected.push_back(std::exp(row[i] - peak) / total);
    }
    for (int64_t row = 0; row < rows; ++row)
      c.kernels.softmax(&x[row * columns], 1, columns, &x[row * columns]);
    expect_close(x, expected, 1e-6);
  });
}

// Against the C library in f64, from the least floats to the largest.
TEST(TunedFunction, KeepsItsDigitsAtEveryScale) {
  const std::map<std::string, double (*)(double)> exact = {{"log", std::log},     {"log1p", std::log1p},
                                                           {"log10", std::log10}, {"expm1", std::expm1},
                                                           {"sin", std::sin},     {"cos", std::cos}};
  for_each_case(1, [&](Case& c) {
    for (const ElementFunction& function : c.kernels.functions) {
      for (int scale = -140; scale < 128 && exact.contains(function.op); ++scale) {
        std::vector<float> x = c.floats(21, std::ldexp(1.F, scale)), y(x.size());
        x[0] += 1;
        function.apply(x.data(), 0, 0, std::ssize(x), y.data());
        for (size_t i = 0; i < x.size(); ++i) {
          const auto wanted = static_cast<float>(exact.at(function.op)(x[i]));
          const bool agrees = y[i] == wanted || (std::isnan(wanted) && std::isnan(y[i])) ||
                              std::fabs(y[i] - wanted) <= 1e-6 * std::fabs(wanted);
          ASSERT_TRUE(agrees) << function.op << "(" << x[i] << ") is " << y[i] << ", not " << wanted;
        }
      }
    }
  });
}

TEST(TunedActivation, TanhIsAccurateNearZeroAndNeverPassesOne) {
  for_each_case(1, [](Case& c) {
    std::vector<float> x;
    for (int step = -1000; step <= 300; ++step) x.push_back(std::exp(static_cast<float>(step) / 100));
    std::vector<float> y(x.size());
    activate(c.kernels, c.pool, x.data(), std::ssize(x), 1, {.activation = {Activation::Kind::kTanh}},
             y.data());
    for (size_t i = 0; i < x.size(); ++i) {
      ASSERT_NEAR(y[i] / std::tanh(double{x[i]}), 1, 5e-7) << x[i];
      ASSERT_LE(y[i], 1);
    }
    EXPECT_EQ(y.back(), 1);
  });
}

TEST(TunedRows, FindTheFirstLargestAndCopy) {
  for_each_case(60, [](Case& c) {
    const int64_t columns = c.between(1, 70), stride = columns + c.between(0, 3);
    std::vector<float> x = c.floats(2 * columns);
    for (float& value : x) value = std::round(4 * value);
    EXPECT_EQ(c.kernels.first_largest(x.data(), columns),
              std::max_element(x.begin(), x.begin() + columns) - x.begin());
    std::vector<float> y(2 * stride, 99), expected = y;
    for (const int64_t row : {0, 1}) std::copy_n(&x[row * columns], columns, &expected[row * stride]);
    c.kernels.copy_rows(x.data(), 2, columns, y.data(), stride);
    EXPECT_EQ(y, expected);
  });
}

TEST(TunedLayerNorm, MatchesPlainLoopsEvenFarFromZero) {
  for_each_case(40, [](Case& c) {
    const int64_t rows = c.between(0, 5), columns = c.one_of({1, 15, 16, 37, 5001});
    std::vector<float> x = c.floats(rows * columns);
    for (float& value : x) value += 10;
    const std::vector<float> scale = c.floats(columns), bias = c.floats(columns);
    const bool scaled = c.coin(), biased = c.coin();
    std::vector<float> means(rows), variances(rows);
    std::vector<double> expected, expected_means, expected_variances;
    for (const float* row = x.data(); row < x.data() + x.size(); row += columns) {
      double mean = 0, variance = 0;
      for (int64_t i = 0; i < columns; ++i) mean += double{row[i]} / columns;
      for (int64_t i = 0; i < columns; ++i) variance += (row[i] - mean) * (row[i] - mean) / columns;
      expected_means.push_back(mean);
      expected_variances.push_back(variance);
      for (int64_t i = 0; i < columns; ++i) {
        expected.push_back((row[i] - mean) / std::sqrt(variance + 1e-3) * (scaled ? scale[i] : 1) +
                           (biased ? bias[i] : 0));
      }
    }
    layer_norm(c.kernels, c.pool, x.data(), rows, columns, scaled ? scale.data() : nullptr,
               biased ? bias.data() : nullptr, 1e-3F, x.data(), means.data(), variances.data());
    expect_close(x, expected, 1e-5);
    expect_close(means, expected_means, 1e-6);
    expect_close(variances, expected_variances, 1e-5);
  });
}

TEST(TunedTranspose, MovesEveryElement) {
  for_each_case(30, [](Case& c) {
    const int64_t batch = c.between(1, 2), rows = c.one_of({0, 1, 3, 18, 133, 1500});
    const int64_t columns = rows > 200 ? 3 : c.one_of({1, 3, 22, 131, rows < 5 ? 1500 : 64});
    const std::vector<float> x = c.floats(batch * rows * columns);
    std::vector<double> expected(x.size());
    for (int64_t i = 0; i < std::ssize(x); ++i) {
      expected[(i / (rows * columns) * columns + i % columns) * rows + i / columns % rows] = x[i];
    }
    std::vector<float> y = Case::unwritten(x.size());
    transpose(c.kernels, c.pool, x.data(), batch, rows, columns, y.data());
    expect_close(y, expected, 0);
  });
}

// One side of a broadcast: `shape` with some dims made 1 and some leading ones dropped.
struct Operand {
  Operand(Case& c, const std::vector<int64_t>& full) : shape(full) {
    int64_t count = 1;
    for (int64_t& size : shape) count *= size = c.between(0, 2) == 0 ? 1 : size;
    while (!shape.empty() && shape[0] == 1 && c.coin()) shape.erase(shape.begin());
    values = c.floats(count);
  }
  int64_t size_from_end(size_t dim) const { return dim < shape.size() ? shape.rbegin()[dim] : 1; }

  std::vector<int64_t> shape;
  std::vector<float> values;
};

TEST(TunedBinary, BroadcastsAsNumPyDoes) {
  for_each_case(120, [](Case& c) {
    const std::vector<int64_t> full = {c.between(0, 5), c.between(1, 7), c.one_of({3, 43}),
                                       c.one_of({2, 16, 77})};
    const Operand a(c, full), b(c, full);
    std::vector<std::pair<int64_t, int64_t>> sources = {{0, 0}};
    for (int64_t dim = 0, a_stride = 1, b_stride = 1; dim < 4; ++dim) {
      const int64_t a_size = a.size_from_end(dim), b_size = b.size_from_end(dim);
      std::vector<std::pair<int64_t, int64_t>> wider;
      for (int64_t i = 0; i < (a_size == 1 ? b_size : a_size); ++i) {
        for (auto [x, y] : sources) wider.emplace_back(x + i % a_size * a_stride, y + i % b_size * b_stride);
      }
      sources = std::move(wider);
      a_stride *= a_size;
      b_stride *= b_size;
    }
    const int64_t op = c.between(0, 4);
    std::vector<double> expected;
    for (auto [i, j] : sources) {
      const double x = a.values[i], y = b.values[j];
      const double by_op[] = {x + y, x - y, x * y, x / y, x > 0 ? x : x * y};
      expected.push_back(by_op[op]);
    }
    std::vector<float> result(expected.size(), 99);
    BroadcastBinary(static_cast<BinaryOp>(op), a.shape, b.shape)
        .run(c.kernels, c.pool, a.values.data(), b.values.data(), result.data());
    expect_close(result, expected, 1e-7);
  });
}

}  // namespace
}  // namespace pirogue::cpu::tuned
