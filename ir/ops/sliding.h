#pragma once

// The geometry of convolution, pooling and interpolation, with every default resolved. Inference, sharding
// rules and kernels all read it here. A size is kDynamic where the type leaves it open.

#include "ir/sharding/rule.h"

namespace pirogue {

// A tensor of 4 dims, as NCHW or NHWC.
struct Image {
  int64_t batch = 0;
  int64_t channels = 0;
  int64_t height = 0;
  int64_t width = 0;
  bool channels_last = false;

  int channel_dim() const { return channels_last ? 3 : 1; }
  // Axis 0 is the height and 1 the width.
  int spatial_dim(int axis) const { return (channels_last ? 1 : 2) + axis; }
  int64_t spatial_size(int axis) const { return axis == 0 ? height : width; }
  // In elements.
  int64_t batch_stride() const { return channels * height * width; }
  int64_t channel_stride() const { return channels_last ? 1 : height * width; }
  int64_t pixel_stride() const { return channels_last ? channels : 1; }
  Type type(DType dtype) const;
};

// Whether `data_format` is NHWC. An op without that attribute takes NCHW.
bool is_channels_last(const Signature& op);
// Operand 0.
Image image_operand(const Signature& op);
// Fails if that has images, but they have no height or no width.
void require_pixels(const Signature& op);

// A window that slides along one dim. Output o reads the inputs o * stride + k * dilation - pad_before, for
// each k below `kernel`. In a transposed convolution, input and output trade places in that formula, and the
// paddings may be negative.
struct SlidingAxis {
  int64_t input = 0;  // may be 0, on a rank that sees only padding
  int64_t output = 0;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;  // covers the last window, whatever rounding made it

  int64_t span() const { return (kernel - 1) * dilation + 1; }
};

// Sets both paddings from `paddings` and `padding_algorithm`. Needs the input, kernel and stride.
void resolve_padding(const Signature& op, int axis, int64_t least, SlidingAxis& sliding);
// Sets the output's size, as Paddle rounds it, and widens `pad_after` to suit.
void resolve_output(SlidingAxis& sliding, bool round_up);

// The inputs that some outputs read, and the window that gives those outputs from just those inputs.
struct SlidingPart {
  Window inputs;
  SlidingAxis axis;
};
SlidingPart sliding_part(const SlidingAxis& sliding, Range outputs);

// Gives one spatial dim of operand 0 and result 0 a windowed factor.
void add_windowed_dim(Rule& rule, const Signature& op, int dim, std::function<Window(Range)> window);
// The batch and the channels are parallel, in operand 0 and in every result.
Rule channelwise_rule(const Signature& op);

struct ConvGeometry {
  Image input;
  Image output;
  int64_t groups = 1;
  SlidingAxis axes[2];  // height, width
};
// Of conv2d and depthwise_conv2d, whose filter is [output channels, input channels / groups, height, width].
ConvGeometry conv_geometry(const Signature& op);
// Of the transposed ones, whose filter is [input channels, output channels / groups, height, width].
ConvGeometry conv_transpose_geometry(const Signature& op);
ConvGeometry deformable_conv_geometry(const Signature& op);

// The inputs that one output of a pooling reads along a dim, and what an average divides them by.
struct PoolCell {
  Range inputs;
  int64_t divisor = 0;
};

struct PoolGeometry {
  Image input;
  Image output;
  bool is_max = true;
  bool adaptive = false;  // then `axes` has only the sizes
  bool exclusive = true;
  SlidingAxis axes[2];
  // How far past the input's end an average that is not exclusive counts.
  int64_t counted_after[2] = {};
  // Of an adaptive pooling, the sizes of the whole and where this part's output begins.
  struct Whole {
    int64_t input = 0;
    int64_t output = 0;
    int64_t first_output = 0;
  } whole[2];

  PoolCell cell(int axis, int64_t output_index) const;
};
// Those of pool2d.
std::vector<AttrDef> pool_attrs();
// Of pool2d and max_pool2d_with_index.
PoolGeometry pool_geometry(const Signature& op);

// An interpolation along one dim: output o is the sum, over k below `taps`, of weights[o * taps + k] times
// the input at sources[o * taps + k].
struct InterpolationAxis {
  int taps = 1;
  Ints sources;
  std::vector<float> weights;
};
// Of any of the *_interp ops, with static types.
InterpolationAxis interpolation_axis(const Signature& op, int axis);

}  // namespace pirogue
