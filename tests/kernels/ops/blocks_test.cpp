// The quantised formats, which are saved in files.

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "ir/host_tensor.h"
#include "kernels/kernel.h"

namespace pirogue {
namespace {

std::vector<double> through_blocks(const std::vector<float>& x, int64_t depth, const char* format) {
  const Tensor stored =
      evaluate("quantize_blocks", {Tensor::of({std::ssize(x) / depth, depth}, x)}, {{"format", format}})[0];
  return to_doubles(evaluate("dequantize_blocks", {stored}, {{"format", format}, {"depth", depth}})[0]);
}

// The factor is 4, and the scale 2^(14 - 16) * 1.5.
TEST(Blocks, MeanWhatTheirBytesAlwaysHave) {
  const auto decoded = [](std::vector<uint8_t> bytes, int64_t size, const char* format) {
    bytes.insert(bytes.begin(), {0, 0, 0x80, 0x40, 0xe8});
    bytes.resize(size);
    return to_doubles(
        evaluate("dequantize_blocks", {Tensor::of({1, size}, bytes)}, {{"format", format}, {"depth", 6}})[0]);
  };
  EXPECT_THAT(decoded({1, 0xff, 0x80, 127, 0, 2}, 37, "int8"),
              testing::ElementsAre(1.5, -1.5, -192, 190.5, 0, 3));
  // The zero point is 2.5.
  EXPECT_THAT(decoded({40, 0xf0, 0x21, 2, 3}, 22, "int4"),
              testing::ElementsAre(-3.75, -2.25, -0.75, 0.75, 18.75, -0.75));
  // Here it is 10, and the top bits add 16 to the first code and 32 to the fifth.
  EXPECT_THAT(decoded({40, 0xf0, 0x21, 2, 3, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 9}, 30, "int6"),
              testing::ElementsAre(9, -13.5, -12, -10.5, 55.5, -12));
}

// The peer is a scale of the block's largest over 127, or over 8, and rounding.
TEST(Blocks, ErrLessThanPlainRoundingByBlocksDoes) {
  std::mt19937 random(1);
  std::vector<float> x(1 << 15);
  for (float& value : x) value = std::normal_distribution<float>()(random);
  for (const auto& [format, levels, share] : {std::tuple("int8", 127.F, 1.0), {"int4", 8.F, 0.75}}) {
    const std::vector<double> found = through_blocks(x, 256, format);
    double ours = 0, plain = 0;
    for (size_t i = 0; i < x.size(); ++i) {
      const float step = -std::ranges::max(std::span(x).subspan(i / 32 * 32, 32), {}, [](float v) {
        return std::fabs(v);
      }) / levels;
      plain += std::pow(x[i] - step * std::min(std::round(x[i] / step), levels == 8 ? 7 : levels), 2);
      ours += std::pow(x[i] - found[i], 2);
    }
    EXPECT_LT(ours, share * plain) << format;
  }
}

TEST(Blocks, TakeWeightsOfAnySizeAndKeepAnOutlierToItsBlock) {
  for (const auto& [format, tolerance] : {std::pair("int8", 0.005), {"int6", 0.02}, {"int4", 0.09}}) {
    for (const float size : {1e-30F, 1.F, -3e35F}) {
      for (const bool is_flat : {false, true}) {
        std::vector<float> x(128);
        for (int i = 0; i < 64; ++i) x[i] = size * (is_flat ? 1 : std::sin(static_cast<float>(i)));
        x[100] = 1000 * size;
        const std::vector<double> found = through_blocks(x, 128, format);
        for (int i = 0; i < 64; ++i) EXPECT_NEAR(found[i] / size, x[i] / size, tolerance) << format << size;
        for (int i = 64; i < 96; ++i) EXPECT_EQ(found[i], 0);
        EXPECT_NEAR(found[100] / size, 1000, 1000 * tolerance);
      }
    }
  }
}

}  // namespace
}  // namespace pirogue
