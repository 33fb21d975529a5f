#include <gtest/gtest.h>

#include <cmath>

#include "kernels/cpu/tuned/convolution.h"
#include "kernels/cpu/tuned/pooling.h"
#include "kernels/cpu/tuned/winograd.h"
#include "tests/kernels/tuned/cases.h"

namespace pirogue::cpu::tuned {
namespace {

WindowAxis random_axis(Case& c, int64_t longest) {
  WindowAxis axis{.input = c.between(1, longest),
                  .taps = c.one_of({1, 1, 2, 3, 3, 5}),
                  .stride = c.one_of({1, 1, 2, 3}),
                  .dilation = c.one_of({1, 1, 2}),
                  .padding = c.one_of({0, 0, 1, 3})};
  const int64_t window = (axis.taps - 1) * axis.dilation + 1;
  const int64_t padded = std::max(window, axis.padding + axis.input + c.one_of({0, 0, 1, 3}));
  axis.output = (padded - window) / axis.stride + 1;
  return axis;
}

// `filters` is [groups, taps down, taps across, inputs, outputs].
std::vector<double> convolved(const ConvolutionShape& s, const float* image, const float* filters) {
  const int64_t inputs = s.input_channels / s.groups, outputs = s.output_channels / s.groups;
  const int64_t taps = s.down.taps * s.across.taps;
  std::vector<double> sums(s.batch * s.down.output * s.across.output * s.output_channels);
  for (int64_t index = 0; index < std::ssize(sums); ++index) {
    const int64_t pixel = index / s.output_channels, group = index % s.output_channels / outputs;
    const int64_t row = pixel / s.across.output;
    double sum = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t y =
          row % s.down.output * s.down.stride + tap / s.across.taps * s.down.dilation - s.down.padding;
      const int64_t x = pixel % s.across.output * s.across.stride + tap % s.across.taps * s.across.dilation -
                        s.across.padding;
      if (y < 0 || y >= s.down.input || x < 0 || x >= s.across.input) continue;
      const int64_t at = ((row / s.down.output * s.down.input + y) * s.across.input + x) * s.input_channels;
      for (int64_t i = 0; i < inputs; ++i) {
        sum += double{image[at + group * inputs + i]} *
               filters[((group * taps + tap) * inputs + i) * outputs + index % outputs];
      }
    }
    sums[index] = sum;
  }
  return sums;
}

void check_convolution(Case& c, int64_t height, int64_t width, int64_t inputs, int64_t outputs) {
  const int64_t groups = c.one_of({1, 1, 2});
  const ConvolutionShape s{c.one_of({0, 1, 1, 1, 2}), random_axis(c, height), random_axis(c, width),
                           groups * inputs,           groups * outputs,       groups};
  const int64_t depth = s.down.taps * s.across.taps * inputs;
  const int64_t pixels = s.batch * s.down.output * s.across.output;
  const std::vector<float> image = c.floats(s.batch * s.down.input * s.across.input * s.input_channels);
  const std::vector<float> filters = c.floats(groups * depth * outputs, 0.3F);
  std::vector<float> packed = Case::unwritten(groups * packed_floats(depth, outputs));
  for (int64_t group = 0; group < groups; ++group) {
    pack_matrix(c.kernels, {filters.data() + group * depth * outputs, outputs, 1}, depth, outputs,
                packed.data() + group * packed_floats(depth, outputs));
  }
  const RandomEpilogue epilogue(c, pixels, s.output_channels);
  const Convolution convolution(c.kernels, s);
  std::vector<float> scratch = Case::unwritten(c.pool.size() * convolution.scratch_floats_per_thread());
  std::vector<float> result = Case::unwritten(pixels * s.output_channels);
  convolution.run(c.pool, image.data(), packed.data(), epilogue.get(), result.data(), scratch.data());
  expect_close(result, epilogue.applied_to(convolved(s, image.data(), filters.data())), 2e-5);
}

TEST(TunedConvolution, MatchesPlainLoops) {
  for_each_case(100, [](Case& c) { check_convolution(c, 8, 8, c.between(1, 5), c.between(1, 40)); });
}

TEST(TunedConvolution, MatchesPlainLoopsAcrossBlocks) {
  for_each_case(24, [](Case& c) {
    check_convolution(c, 40, 40, 2, 3);
    check_convolution(c, 3, 400, 1, 2);
    check_convolution(c, 5, 5, c.between(60, 200), 5);
  });
}

TEST(TunedDepthwiseConvolution, MatchesPlainLoops) {
  for_each_case(120, [](Case& c) {
    const int64_t channels = c.between(1, 90);
    const ConvolutionShape s{c.between(1, 2), random_axis(c, 6), random_axis(c, 22),
                             channels,        channels,          channels};
    const int64_t taps = s.down.taps * s.across.taps, pixels = s.batch * s.down.output * s.across.output;
    const std::vector<float> image = c.floats(s.batch * s.down.input * s.across.input * channels);
    const std::vector<float> filters = c.floats(channels * taps);
    std::vector<float> by_tap(filters.size());
    for (int64_t i = 0; i < channels * taps; ++i) by_tap[i % taps * channels + i / taps] = filters[i];
    const RandomEpilogue epilogue(c, pixels, channels);
    std::vector<float> result = Case::unwritten(pixels * channels);
    depthwise_convolution(c.kernels, c.pool, s, image.data(), by_tap.data(), epilogue.get(), result.data());
    expect_close(result, epilogue.applied_to(convolved(s, image.data(), filters.data())), 1e-5);
  });
}

TEST(TunedWinograd, MatchesPlainLoopsAndReportsWhatItWouldSpread) {
  for_each_case(60, [](Case& c) {
    const bool large = c.coin();
    const int64_t taps = c.one_of({3, 5}), window = taps * taps;
    const auto axis = [&] {
      const int64_t dilation = c.one_of({1, 1, 2, 3}), reach = (taps - 1) * dilation;
      // Each pixel is in some window.
      const int64_t input = reach + dilation + c.between(0, large ? 23 : 5), padding = c.between(0, reach);
      return WindowAxis{input, padding + input + c.between(0, reach) - reach, taps, 1, dilation, padding};
    };
    const int64_t inputs = c.between(1, large ? 3 : 20), outputs = large ? 3 : c.one_of({5, 16, 70, 135});
    const ConvolutionShape s{c.between(1, 2), axis(), axis(), inputs, outputs};
    const int64_t pixels = s.batch * s.down.output * s.across.output;
    std::vector<float> image = c.floats(s.batch * s.down.input * s.across.input * inputs);
    const std::vector<float> filters = c.floats(outputs * inputs * window, 0.3F);
    std::vector<float> by_tap(filters.size());
    for (int64_t i = 0; i < std::ssize(filters); ++i) {
      by_tap[(i % window * inputs + i / window % inputs) * outputs + i / window / inputs] = filters[i];
    }
    std::vector<float> packed =
        Case::unwritten(WinogradConvolution::kPlanes * packed_floats(inputs, outputs));
    WinogradConvolution::transform_filters(c.pool, filters.data(), outputs, inputs, taps, packed.data());
    const RandomEpilogue epilogue(c, pixels, outputs);
    const WinogradConvolution convolution(c.kernels, s, c.pool.size());
    std::vector<float> scratch = Case::unwritten(c.pool.size() * convolution.scratch_floats_per_thread());
    std::vector<float> result = Case::unwritten(pixels * outputs);
    const auto run = [&] {
      return convolution.run(c.pool, image.data(), packed.data(), epilogue.get(), result.data(),
                             scratch.data());
    };
    EXPECT_TRUE(run());
    expect_close(result, epilogue.applied_to(convolved(s, image.data(), by_tap.data())), 2e-5);
    float& pixel = image[c.between(0, std::ssize(image) - 1)];
    for (const float outlier : {INFINITY, NAN, -3000.F, 1e9F}) {
      pixel = outlier;
      EXPECT_FALSE(run()) << outlier;
    }
  });
}

std::vector<Pooling::Cell> random_cells(Case& c, int64_t size) {
  std::vector<Pooling::Cell> cells(c.between(1, 3));
  for (Pooling::Cell& cell : cells) {
    const int64_t begin = c.between(0, size - 1);
    cell = {{begin, c.between(begin + 1, size)}, c.between(1, 9)};
  }
  return cells;
}

double pooled(const Pooling& p, const float* channel, const Pooling::Cell& ys, const Pooling::Cell& xs) {
  double sum = 0, most = -INFINITY;
  for (int64_t y = ys.inputs.begin; y < ys.inputs.end; ++y) {
    for (int64_t x = xs.inputs.begin; x < xs.inputs.end; ++x) {
      sum += channel[(y * p.width + x) * p.channels];
      most = std::max<double>(most, channel[(y * p.width + x) * p.channels]);
    }
  }
  return p.takes_max && !std::isnan(sum) ? most : sum / static_cast<double>(ys.divisor * xs.divisor);
}

TEST(TunedPooling, MatchesPlainLoops) {
  for_each_case(45, [](Case& c) {
    Pooling p{c.coin(), c.between(1, 2), c.between(1, 7), c.between(1, 7), c.between(1, 90)};
    p.down = random_cells(c, p.height);
    p.across = random_cells(c, p.width);
    const int64_t image_floats = p.height * p.width * p.channels;
    std::vector<float> image = c.floats(p.batch * image_floats);
    image[c.between(0, image_floats - 1)] = NAN;
    std::vector<double> expected(p.batch * p.down.size() * p.across.size() * p.channels);
    for (size_t index = 0; index < expected.size(); ++index) {
      const size_t pixel = index / p.channels, row = pixel / p.across.size();
      expected[index] = pooled(p, &image[row / p.down.size() * image_floats + index % p.channels],
                               p.down[row % p.down.size()], p.across[pixel % p.across.size()]);
    }
    std::vector<float> result(expected.size(), 99);
    p.run(c.kernels, c.pool, image.data(), result.data());
    expect_close(result, expected, 1e-6);
  });
}

}  // namespace
}  // namespace pirogue::cpu::tuned
