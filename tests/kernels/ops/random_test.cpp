#include <gtest/gtest.h>

#include <cmath>

#include "ir/host_tensor.h"
#include "kernels/kernel.h"

namespace pirogue {
namespace {

constexpr int64_t kDraws = 20000;

Floats draws(const char* op, Attrs attrs) {
  attrs.set("shape", Ints{kDraws});
  return to_doubles(evaluate(op, {}, attrs)[0]);
}

// The Kolmogorov-Smirnov statistic, scaled so that a true sample passes 1.95 once in a thousand.
double distance_from(Floats sample, double (*distribution)(double)) {
  std::sort(sample.begin(), sample.end());
  double largest = 0;
  for (int64_t i = 0; i < kDraws; ++i) {
    largest = std::max(largest, std::abs(distribution(sample[i]) - static_cast<double>(i) / kDraws));
  }
  return largest * std::sqrt(kDraws);
}

TEST(Random, FollowsItsDistribution) {
  EXPECT_LT(
      distance_from(draws("uniform", {{"min", 2.0}, {"max", 6.0}}), [](double x) { return (x - 2) / 4; }),
      1.95);
  EXPECT_LT(distance_from(draws("gaussian", {{"mean", 1.0}, {"std", 3.0}}),
                          [](double x) { return std::erfc((1 - x) / 3 / std::sqrt(2)) / 2; }),
            1.95);
}

TEST(Random, DependsOnTheSeedAlone) {
  EXPECT_EQ(draws("uniform", {{"seed", 1}}), draws("uniform", {{"seed", 1}}));
  EXPECT_NE(draws("uniform", {{"seed", 1}}), draws("uniform", {{"seed", 2}}));
}

}  // namespace
}  // namespace pirogue
