#include <cmath>

#include "tests/kernels/windowed/expect.h"

namespace pirogue::windowed_test {
namespace {

Tensor row(const Floats& values) { return floats({1, 1, 1, static_cast<int64_t>(values.size())}, values); }

Attrs with(Attrs attrs, std::string_view name, const Attribute& value) {
  attrs.set(name, value);
  return attrs;
}

TEST(Conv2d, PadsStridesAndDilates) {
  const Operands operands = {row({1, 2, 3, 4}), row({10, 1})};
  EXPECT_TRUE(holds(run("conv2d", operands), {1, 1, 1, 3}, {12, 23, 34}));
  EXPECT_TRUE(holds(run("conv2d", operands, {{"paddings", Ints{0, 0, 1, 0}}, {"strides", Ints{1, 2}}}),
                    {1, 1, 1, 2}, {1, 23}));
  EXPECT_TRUE(holds(run("conv2d", operands, {{"dilations", Ints{1, 2}}}), {1, 1, 1, 2}, {13, 24}));
  // SAME puts the odd padding last, and drops the dilation.
  EXPECT_TRUE(holds(run("conv2d", operands, {{"padding_algorithm", "SAME"}, {"dilations", Ints{1, 2}}}),
                    {1, 1, 1, 4}, {12, 23, 34, 40}));
}

TEST(Conv2d, KeepsGroupsApart) {
  const Tensor x = floats({1, 4, 1, 1}, {1, 2, 3, 4});
  EXPECT_TRUE(holds(run("conv2d", {x, floats({2, 2, 1, 1}, {1, 10, 100, 1000})}, {{"groups", 2}}),
                    {1, 2, 1, 1}, {21, 4300}));
  EXPECT_TRUE(refuses("conv2d", {x, counting({2, 2, 1, 1})}, {}, "has 4 channels"));
  EXPECT_TRUE(
      refuses("conv2d", {x, counting({3, 2, 1, 1})}, {{"groups", 2}}, "does not divide into 2 groups"));
  EXPECT_TRUE(refuses("conv2d", {x, counting({1, 4, 3, 3})}, {}, "does not fit"));
  EXPECT_TRUE(refuses("conv2d", {x, counting({1, 4, 1, 1})}, {{"strides", Ints{0, 1}}},
                      "strides must be at least 1"));
}

TEST(Conv2d, OfNothingButPaddingIsZero) {
  EXPECT_TRUE(
      holds(run("conv2d", {row({}), row({1, 2})}, {{"paddings", Ints{0, 0, 3, 0}}}), {1, 1, 1, 2}, {0, 0}));
}

TEST(Conv2dTranspose, SpreadsEachInput) {
  const Operands operands = {row({1, 2}), row({1, 10, 100})};
  const Attrs doubling = {{"strides", Ints{1, 2}}};
  EXPECT_TRUE(holds(run("conv2d_transpose", operands, doubling), {1, 1, 1, 5}, {1, 10, 102, 20, 200}));
  EXPECT_TRUE(holds(run("conv2d_transpose", operands,
                        with(with(doubling, "paddings", Ints{0, 1}), "output_padding", Ints{0, 1})),
                    {1, 1, 1, 4}, {10, 102, 20, 200}));
  EXPECT_TRUE(
      refuses("conv2d_transpose", operands, with(doubling, "output_size", Ints{1, 7}), "from 5 to 6"));
}

TEST(DeformableConv, ReadsBetweenPixels) {
  const Tensor offsets = floats({1, 2, 1, 2}, {0, 0, 0.25, 0.5});
  EXPECT_TRUE(
      holds(run("deformable_conv", {row({4, 8}), offsets, row({1}), row({1, 3})}), {1, 1, 1, 2}, {5, 12}));
}

TEST(Pool2d, CountsPaddingOnlyWhenAsked) {
  const Operands x = {row({1, 2, 3, 8})};
  const Attrs average = {{"kernel_size", Ints{1, 3}},
                         {"strides", Ints{1, 2}},
                         {"paddings", Ints{0, 1}},
                         {"ceil_mode", true},
                         {"pooling_type", "avg"}};
  EXPECT_TRUE(holds(run("pool2d", x, average), {1, 1, 1, 3}, {1.5, 13.0 / 3, 8}));
  // The last window overhangs the padding by one.
  EXPECT_TRUE(holds(run("pool2d", x, with(average, "exclusive", false)), {1, 1, 1, 3}, {1, 13.0 / 3, 4}));
  EXPECT_TRUE(holds(run("pool2d", {row({-1, -2})}, {{"kernel_size", Ints{1, 2}}, {"paddings", Ints{0, 1}}}),
                    {1, 1, 1, 3}, {-1, -1, -2}));
}

TEST(Pool2d, AdaptiveCellsOverlap) {
  const Attrs adaptive = {{"kernel_size", Ints{1, 3}}, {"adaptive", true}};
  const Operands x = {row({1, 7, 3, 4, 6})};
  EXPECT_TRUE(holds(run("pool2d", x, with(adaptive, "pooling_type", "avg")), {1, 1, 1, 3}, {4, 14.0 / 3, 5}));
  const std::vector<Tensor> best = evaluate("max_pool2d_with_index", x, adaptive);
  EXPECT_TRUE(holds(best[0], {1, 1, 1, 3}, {7, 7, 6}));
  EXPECT_TRUE(holds(best[1], {1, 1, 1, 3}, {1, 1, 4}));
  EXPECT_TRUE(refuses("pool2d", x, with(adaptive, "part_of", Ints{1, 1, 0, 50, 3, 0}), "does not fit"));
}

TEST(Interpolation, PlacesItsSamplesThreeWays) {
  const Operands x = {row({0, 12})};
  const Attrs corners = {{"out_h", 1}, {"out_w", 4}};
  const Attrs edges = with(corners, "align_corners", false);
  EXPECT_TRUE(holds(run("bilinear_interp", x, corners), {1, 1, 1, 4}, {0, 4, 8, 12}));
  EXPECT_TRUE(holds(run("bilinear_interp", x, edges), {1, 1, 1, 4}, {0, 6, 12, 12}));
  EXPECT_TRUE(holds(run("bilinear_interp", x, with(edges, "align_mode", 0)), {1, 1, 1, 4}, {0, 3, 9, 12}));
  EXPECT_TRUE(holds(run("nearest_interp", x, with(edges, "out_w", 3)), {1, 1, 1, 3}, {0, 0, 12}));
  EXPECT_TRUE(holds(run("nearest_interp", x, with(corners, "out_w", 3)), {1, 1, 1, 3}, {0, 12, 12}));
  EXPECT_TRUE(refuses("nearest_interp", x, {}, "out_h must be at least 1"));
  EXPECT_TRUE(refuses("nearest_interp", x, {{"scale", 0.1}}, "cannot be scaled"));
}

TEST(Interpolation, OnlyTheFirstVersionForgetsItsScale) {
  const Operands x = {row({0, 12})};
  const Attrs scaled = {{"scale", 1.6}, {"align_corners", false}};
  EXPECT_TRUE(holds(run("bilinear_interp", x, scaled), {1, 1, 1, 3}, {0, 7.5, 12}));
  EXPECT_TRUE(holds(run("legacy_bilinear_interp", x, scaled), {1, 1, 1, 3}, {0, 8, 12}));
  EXPECT_TRUE(
      holds(run("bilinear_interp", {x[0], std::nullopt, list({1, 3})}, scaled), {1, 1, 1, 3}, {0, 8, 12}));
}

TEST(Image, BothLayoutsAgree) {
  struct Case {
    const char* op;
    std::optional<Tensor> filter;
    Attrs attrs;
  };
  const Case cases[] = {
      {"conv2d", counting({6, 2, 3, 2}), {{"groups", 2}, {"paddings", Ints{1, 0}}}},
      {"conv2d_transpose", counting({4, 3, 2, 3}), {{"strides", Ints{2, 1}}}},
      {"pool2d", std::nullopt, {{"kernel_size", Ints{2, 3}}, {"pooling_type", "avg"}}},
      {"bicubic_interp", std::nullopt, {{"out_h", 7}, {"out_w", 3}}},
      {"pixel_shuffle", std::nullopt, {{"upscale_factor", 2}}},
      {"pixel_unshuffle", std::nullopt, {{"downscale_factor", 2}}},
      {"channel_shuffle", std::nullopt, {{"groups", 2}}},
  };
  const auto channels_last = [](const Tensor& x) {
    return run("transpose", {x}, {{"perm", Ints{0, 2, 3, 1}}});
  };
  const Tensor x = counting({2, 4, 6, 8});
  for (const Case& test : cases) {
    const Tensor expected = channels_last(run(test.op, {x, test.filter}, test.attrs));
    EXPECT_TRUE(holds(run(test.op, {channels_last(x), test.filter}, with(test.attrs, "data_format", "NHWC")),
                      expected.shape(), to_doubles(expected)))
        << test.op;
  }
}

TEST(GridSample, HandlesPointsOutside) {
  const Operands operands = {row({2, 4, 8}), floats({1, 1, 3, 2}, {0.5, 0, 1.5, 0, -3, 0})};
  EXPECT_TRUE(holds(run("grid_sample", operands), {1, 1, 1, 3}, {6, 4, 0}));
  EXPECT_TRUE(holds(run("grid_sample", operands, {{"padding_mode", "border"}}), {1, 1, 1, 3}, {6, 8, 2}));
  EXPECT_TRUE(holds(run("grid_sample", operands, {{"padding_mode", "reflection"}}), {1, 1, 1, 3}, {6, 6, 8}));
}

TEST(RoiAlign, FindsEachBoxItsImage) {
  // Each image is a plane, so a box's average is the value at its centre.
  const Tensor x = counting({2, 1, 3, 3});
  const Tensor boxes = floats({2, 4}, {0, 0, 2, 2, 0, 0, 1, 2});
  EXPECT_TRUE(holds(run("roi_align", {x, boxes, list({1, 1})}), {2, 1, 1, 1}, {4, 12.5}));
  EXPECT_TRUE(holds(run("roi_align", {x, boxes.with_lod({{0, 0, 2}})}), {2, 1, 1, 1}, {13, 12.5}));
  const Operands flat = {x, floats({1, 4}, {0, 1, 2, 1}), list({1, 0})};
  EXPECT_TRUE(std::isnan(to_doubles(run("roi_align", flat, {{"aligned", true}})).at(0)));
  EXPECT_TRUE(refuses("roi_align", {x, boxes, list({1, 2})}, {}, "does not add up"));
  EXPECT_TRUE(refuses("roi_align", {x, boxes}, {}, "sequence offsets"));
  EXPECT_TRUE(
      refuses("roi_align", {x, floats({1, 4}, {0, 0, 1e30, 1}), list({1, 0})}, {}, "too many samples"));
}

}  // namespace
}  // namespace pirogue::windowed_test
