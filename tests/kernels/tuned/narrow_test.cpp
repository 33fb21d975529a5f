#include <gmock/gmock.h>

#include <cmath>

#include "ir/host_tensor.h"
#include "kernels/cpu/tuned/attention.h"
#include "kernels/cpu/tuned/joined_products.h"
#include "kernels/kernel.h"
#include "tests/kernels/tuned/cases.h"

namespace pirogue::cpu::tuned {
namespace {

// The last `depth` of the `lead + depth` weights in each row of a random matrix.
struct RandomNarrowMatrix {
  RandomNarrowMatrix(Case& c, const NarrowLayout& layout) {
    const int64_t whole = layout.lead + layout.depth;
    const std::string format(to_string(layout.format));
    const Tensor exact = Tensor::of({layout.columns, whole}, c.floats(layout.columns * whole, 100));
    const Tensor stored = is_quantized(layout.format)
                              ? evaluate("quantize_blocks", {exact}, {{"format", format}})[0]
                              : evaluate("cast", {exact}, {{"dtype", format}})[0];
    wide = to_doubles(is_quantized(layout.format)
                          ? evaluate("dequantize_blocks", {stored}, {{"format", format}, {"depth", whole}})[0]
                          : stored);
    for (double& weight : wide) weight /= 128;
    packed = evaluate("pack_narrow", {stored},
                      {{"format", format},
                       {"lead", layout.lead},
                       {"panel_width", kPanelColumns},
                       {"offset", layout.lead},
                       {"row_depth", whole},
                       {"column_counts", Ints{layout.columns}},
                       {"column_strides", Ints{whole}},
                       {"depth_counts", Ints{layout.depth}},
                       {"depth_strides", Ints{1}},
                       {"scale", 1.0 / 128},
                       {"scales_offset", 0},
                       {"scales_strides", Ints{0}}})[0];
  }

  std::vector<double> wide;
  Tensor packed;
};

TEST(TunedNarrow, ProductsMatchThoseOfTheWidenedWeights) {
  for_each_case(60, [](Case& c) {
    const auto format = static_cast<NarrowFormat>(c.between(0, 5));
    const int64_t rows = c.one_of({1, 1, 2, 3, 7, 15, 26, 70}),
                  depth = c.one_of({1, 5, 32, 67, rows < 4 ? 2100 : 96});
    const NarrowLayout layout = NarrowLayout::packed(
        format, c.one_of({1, 16, 35, 70}), depth, is_quantized(format) ? c.one_of({0, 9}) : 0, kPanelColumns);
    const RandomNarrowMatrix matrix(c, layout);
    // Each block's largest is 127 sixty-fourths, so that rounding it to 8 bits loses nothing.
    std::vector<float> x(rows * depth);
    for (int64_t i = 0; i < rows * depth; ++i)
      x[i] = static_cast<float>(i % depth == 0 || (i % depth + layout.lead) % kBlockDepth == 0
                                    ? -127
                                    : c.between(-127, 127)) /
             64;
    std::vector<double> sums(rows * layout.columns);
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      for (int64_t k = 0; k < depth; ++k)
        sums[i] += x[i / layout.columns * depth + k] *
                   matrix.wide[i % layout.columns * (layout.lead + depth) + layout.lead + k];
    }
    const RandomEpilogue epilogue(c, rows, layout.columns);
    const JoinedProducts product(rows, depth, {layout.columns}, layout, false, c.pool.size());
    std::vector<float> scratch = Case::unwritten(static_cast<int64_t>(product.scratch_bytes() / 4)),
                       result = Case::unwritten(std::ssize(sums));
    const JoinedProducts::Part part{matrix.packed.data(), epilogue.get(), result.data()};
    product.run(c.kernels, c.pool, x.data(), {&part, 1}, scratch.data());
    // Sixteen bits lose half of 2 / 32767 of each term.
    expect_close(result, epilogue.applied_to(sums),
                 (format == NarrowFormat::Blocks8 ? 1e-4 : 1e-5) * std::sqrt(depth + 4));
  });
}

TEST(TunedNarrow, WhatIsNotFiniteSpoilsItsOwnRowAlone) {
  for_each_case(8, [](Case& c) {
    const NarrowLayout layout = NarrowLayout::packed(c.coin() ? NarrowFormat::Blocks4 : NarrowFormat::Blocks8,
                                                     3, 40, 0, kPanelColumns);
    const RandomNarrowMatrix matrix(c, layout);
    std::vector<float> x(80), result(6);
    x[c.between(0, 39)] = c.coin() ? NAN : -INFINITY;
    const JoinedProducts product(2, 40, {3}, layout, false, c.pool.size());
    std::vector<float> scratch(product.scratch_bytes());
    const JoinedProducts::Part part{matrix.packed.data(), {}, result.data()};
    product.run(c.kernels, c.pool, x.data(), {&part, 1}, scratch.data());
    expect_close(result, {NAN, NAN, NAN, 0, 0, 0}, 0);
  });
}

TEST(TunedNarrow, ACacheOf16BitsGivesWhatItsWidenedCopyDoes) {
  for_each_case(20, [](Case& c) {
    Attention a{.batch = 2,
                .queries = c.one_of({1, 2, 9}),
                .capacity = 150,
                .heads = 4,
                .key_heads = 2,
                .depth = c.one_of({5, 64}),
                .causal = true};
    const std::vector<int64_t> keys = {c.between(9, 150), c.between(9, 20)};
    const std::vector<float> q = c.floats(2 * a.queries * 4 * a.depth);
    const int64_t count = 2 * a.capacity * 2 * a.depth;
    const auto attend = [&](const Tensor& cache) {
      a.cache_type = cache.dtype();
      std::vector<float> scratch = Case::unwritten(a.scratch_floats(c.pool.size())), result(q.size());
      a.run(c.kernels, c.pool, q.data(), cache.data(), cache.data(), keys, result.data(), scratch.data());
      return result;
    };
    const Tensor cache = converted(Tensor::of({count}, c.floats(count)), c.coin() ? DType::F16 : DType::BF16);
    const std::vector<float> expected = attend(converted(cache, DType::F32));
    expect_close(attend(cache), {expected.begin(), expected.end()}, 1e-6);
  });
}

TEST(TunedNarrow, RoundsToF16AsThePlainCastDoes) {
  const std::vector<float> x = {0,    -0.F,     1 + 0x1p-11F, 1 + 0x3p-11F, 65519,   65520,
                                -1e9, 0x1p-24F, 0x1p-25F,     0x3p-25F,     INFINITY};
  for_each_case(1, [&](Case& c) {
    std::vector<uint16_t> bits(x.size());
    c.kernels.round_to_f16(x.data(), std::ssize(x), bits.data());
    EXPECT_THAT(bits,
                ::testing::ElementsAre(0, 0x8000, 0x3c00, 0x3c02, 0x7bff, 0x7c00, 0xfc00, 1, 0, 2, 0x7c00));
  });
}

}  // namespace
}  // namespace pirogue::cpu::tuned
