// The gradients of convolution, pooling, resizing and prelu.

#include <algorithm>

#include "ir/gradients/gradients.h"
#include "ir/ops/sliding.h"
#include "ir/ops/support.h"

namespace pirogue::gradients {
namespace {

// The paddings are such that the last window ends where the padded input does, and may be negative.
Attrs window_attrs(const ConvGeometry& conv, bool is_transposed) {
  Ints strides, dilations, paddings;
  for (const SlidingAxis& axis : conv.axes) {
    const int64_t windows = is_transposed ? axis.input : axis.output,
                  size = is_transposed ? axis.output : axis.input;
    strides.push_back(axis.stride);
    dilations.push_back(axis.dilation);
    paddings.insert(paddings.end(),
                    {axis.pad_before, (windows - 1) * axis.stride + axis.span() - axis.pad_before - size});
  }
  return {{"strides", strides},
          {"dilations", dilations},
          {"paddings", paddings},
          {"groups", conv.groups},
          {"data_format", conv.input.channels_last ? "NHWC" : "NCHW"}};
}

// A forward convolution takes no negative padding: it leaves out what no window reaches at the end, and this
// cuts off the rest.
Term without_negative_padding(Term image, const Image& layout, Attrs& attrs) {
  Ints paddings = attrs.ints("paddings");
  for (int axis = 0; axis < 2; ++axis) {
    const int dim = layout.spatial_dim(axis);
    const int64_t before = std::min<int64_t>(paddings[2 * axis], 0),
                  after = std::min<int64_t>(paddings[2 * axis + 1], 0);
    if (before < 0 || after <= -attrs.ints("strides")[axis])
      image = image.sliced(dim, -before, image.shape()[dim] + after);
  }
  for (int64_t& padding : paddings) padding = std::max<int64_t>(padding, 0);
  attrs.set("paddings", paddings);
  return image;
}

Term of_filter(Term input, Term g, const Shape& filter, Attrs attrs) {
  attrs.set("kernel_size", Ints{filter[2], filter[3]});
  return input.with("conv2d_filter_grad", {g}, std::move(attrs));
}

}  // namespace

Terms of_conv(const Backward& b) {
  if (element_count(b.y().shape()) == 0) return {Term()};
  const ConvGeometry conv = conv_geometry(b.signature);
  Attrs attrs = window_attrs(conv, false);
  const Term dx = b.dy().with("conv2d_transpose", {b.x(1)}, attrs);
  const Term input = without_negative_padding(b.x(), conv.input, attrs);
  return {dx, of_filter(input, b.dy(), b.x(1).shape(), attrs)};
}

Terms of_conv_transpose(const Backward& b) {
  if (element_count(b.y().shape()) == 0) return {Term()};
  const ConvGeometry conv = conv_transpose_geometry(b.signature);
  Attrs attrs = window_attrs(conv, true);
  const Term g = without_negative_padding(b.dy(), conv.output, attrs);
  return {g.with("conv2d", {b.x(1)}, attrs), of_filter(g, b.x(), b.x(1).shape(), attrs)};
}

Terms of_pool(const Backward& b) {
  const PoolGeometry pool = pool_geometry(b.signature);
  if (pool.is_max) return {b.x().with("max_pool2d_grad", {b.dy()}, b.attrs())};
  Term g = b.dy();
  for (int axis = 0; axis < 2; ++axis) {
    std::vector<Tap> taps;
    for (int64_t output = 0; output < pool.axes[axis].output; ++output) {
      const PoolCell cell = pool.cell(axis, output);
      for (int64_t input = cell.inputs.begin; input < cell.inputs.end; ++input)
        taps.push_back({output, input, 1 / static_cast<double>(cell.divisor)});
    }
    g = spread_back(g, pool.input.spatial_dim(axis), pool.axes[axis].input, taps);
  }
  return {g};
}

Terms of_pool_with_index(const Backward& b) {
  const Shape &x = b.x().shape(), &y = b.y().shape();
  const Shape lists = {y[0], y[1], y[2] * y[3]};
  const Term planes = b.x().zeros({x[0], x[1], x[2] * x[3]});
  return {planes
              .with("put_along_axis", {b.y(1).reshaped(lists), b.dy().reshaped(lists)},
                    {{"axis", 2}, {"reduce", "add"}})
              .reshaped(x)};
}

Terms of_interpolation(const Backward& b) {
  const Image image = image_operand(b.signature);
  Term g = b.dy();
  for (int axis = 0; axis < 2; ++axis) {
    const InterpolationAxis along = interpolation_axis(b.signature, axis);
    std::vector<Tap> taps;
    for (int64_t i = 0; i < std::ssize(along.sources); ++i)
      taps.push_back({i / along.taps, along.sources[i], along.weights[i]});
    g = spread_back(g, image.spatial_dim(axis), image.spatial_size(axis), taps);
  }
  return {g};
}

Terms of_prelu(const Backward& b) {
  const Term x = b.x(), g = b.dy();
  const std::string& mode = b.attrs().string("mode");
  Shape slopes(x.rank(), 1);
  if (mode == "channel") slopes[channel_dim_of(b.signature)] = x.shape()[channel_dim_of(b.signature)];
  if (mode == "element") std::copy(x.shape().begin() + 1, x.shape().end(), slopes.begin() + 1);
  const Term passed = where_positive(x, g);
  return {passed + (g - passed) * b.x(1).reshaped(slopes),
          where_positive(-x, g * x).summed_to(slopes).reshaped(b.x(1).shape())};
}

}  // namespace pirogue::gradients
