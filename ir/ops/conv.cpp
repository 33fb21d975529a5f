// Convolution in two dims: plain, transposed and deformable, and `unfold`, which gathers its windows.

#include "ir/gradients/gradients.h"
#include "ir/ops/channels_last.h"
#include "ir/ops/limits.h"
#include "ir/ops/selection.h"
#include "ir/ops/sliding.h"
#include "ir/ops/support.h"

namespace pirogue {
namespace {

// All but the output.
ConvGeometry read_geometry(const Signature& op, int64_t least_padding) {
  ConvGeometry conv{.input = image_operand(op), .groups = bounded_integer(op, "groups", 1)};
  require_float(op, 0);
  require_same_dtype(op, 0, 1);
  require_rank(op, 1, 4);
  conv.output = conv.input;
  for (int axis = 0; axis < 2; ++axis) {
    SlidingAxis& sliding = conv.axes[axis];
    sliding.input = conv.input.spatial_size(axis);
    sliding.kernel = op.operand(1).shape[2 + axis];
    if (sliding.kernel == 0 || sliding.kernel > std::numeric_limits<int32_t>::max())
      fail("the filter {} has no usable window", to_string(op.operand(1)));
    sliding.stride = bounded_pair(op, "strides", 1)[axis];
    sliding.dilation = bounded_pair(op, "dilations", 1)[axis];
    resolve_padding(op, axis, least_padding, sliding);
  }
  const int64_t filters = op.operand(1).shape[0];
  if (filters != kDynamic && filters % conv.groups != 0)
    fail("dim 0 of the filter {} does not divide into {} groups", to_string(op.operand(1)), conv.groups);
  return conv;
}

void check_input_channels(const Signature& op, const ConvGeometry& conv, int64_t expected) {
  if (compatible(conv.input.channels, expected)) return;
  fail("the input {} has {} channels, but the filter {} with groups = {} takes {}", to_string(op.operand(0)),
       conv.input.channels, to_string(op.operand(1)), conv.groups, expected);
}

int64_t transposed_output(const Signature& op, int axis, const SlidingAxis& sliding) {
  const bool padded = !op.attrs.ints("output_padding").empty();
  const int64_t extra = padded ? bounded_pair(op, "output_padding", 0)[axis] : 0;
  const int64_t spread = element_count(Shape{sliding.input, sliding.stride});
  if (op.is_runtime("output_size")) return kDynamic;
  const bool stated = !op.attrs.ints("output_size").empty();
  const int64_t wanted = stated ? bounded_pair(op, "output_size", 1)[axis] : kDynamic;
  if (sliding.input == kDynamic || sliding.kernel == kDynamic) return wanted;
  const int64_t least = spread - sliding.stride + sliding.span() - sliding.pad_before - sliding.pad_after;
  if (stated) {
    if (wanted < least || wanted >= least + sliding.stride)
      fail("output_size[{}] must be from {} to {}, not {}", axis, least, least + sliding.stride - 1, wanted);
    return wanted;
  }
  if (extra >= std::max(sliding.stride, sliding.dilation))
    fail("output_padding[{}] is {}, but must be below the stride or the dilation", axis, extra);
  if (least + extra < 0) fail("the paddings are wider than the output");
  return least + extra;
}

SlidingPart transposed_part(const SlidingAxis& sliding, Range outputs) {
  const auto first_input_from = [&](int64_t place) {
    return std::clamp<int64_t>((place + sliding.pad_before + sliding.stride - 1) / sliding.stride, 0,
                               sliding.input);
  };
  const int64_t first = first_input_from(outputs.begin - sliding.span() + 1);
  SlidingPart part{{}, sliding};
  SlidingAxis& local = part.axis;
  local.input = first_input_from(outputs.end) - first;
  local.output = outputs.size();
  local.pad_before += outputs.begin - first * sliding.stride;
  local.pad_after = (local.input - 1) * local.stride + local.span() - local.pad_before - local.output;
  if (local.input > 0) part.inputs = {Run{first, local.input}};
  return part;
}

// The channels of the input are (group, input) and those of the result (group, output).
void add_channel_factors(Rule& rule, const ConvGeometry& conv, bool transposed) {
  const auto factor = [&](int64_t size, FactorKind kind) {
    // A factor of 1 beside the group would only keep a depthwise convolution from splitting unevenly.
    return size == 1 && conv.groups > 1 ? DimFactors{} : DimFactors{rule.add_factor(size, kind)};
  };
  const DimFactors group = conv.groups > 1 ? DimFactors{rule.add_factor(conv.groups)} : DimFactors{};
  const DimFactors input = factor(conv.input.channels / conv.groups, FactorKind::Reduced);
  const DimFactors output = factor(conv.output.channels / conv.groups, FactorKind::Parallel);
  const auto grouped = [&](const DimFactors& inner) {
    DimFactors both = group;
    for (const int index : inner) both.push_back(index);
    return both;
  };
  rule.operands[0][conv.input.channel_dim()] = grouped(input);
  rule.results[0][conv.input.channel_dim()] = grouped(output);
  rule.operands[1][0] = grouped(transposed ? input : output);
  rule.operands[1][1] = transposed ? output : input;
}

void set_sliding_attrs(Attrs& attrs, const SlidingAxis& height, const SlidingAxis& width) {
  attrs.set("padding_algorithm", "EXPLICIT");
  attrs.set("paddings", Ints{height.pad_before, height.pad_after, width.pad_before, width.pad_after});
  attrs.set("strides", Ints{height.stride, width.stride});
  attrs.set("dilations", Ints{height.dilation, width.dilation});
  if (!attrs.has("output_size")) return;
  attrs.set("output_size", Ints{});
  attrs.set("output_padding", Ints{});
}

Rule convolution_rule(const Signature& op, const ConvGeometry& conv, bool transposed) {
  Rule rule = Rule::whole(op);
  rule.operands[0][0] = rule.results[0][0] = {rule.add_factor(conv.input.batch)};
  add_channel_factors(rule, conv, transposed);
  const auto part = transposed ? transposed_part : sliding_part;
  for (int axis = 0; axis < 2; ++axis) {
    add_windowed_dim(rule, op, conv.input.spatial_dim(axis),
                     [part, sliding = conv.axes[axis]](Range range) { return part(sliding, range).inputs; });
  }
  mark_as_multiplying(rule, op, {0, 1});
  rule.localize = [conv, part](LocalOp& local) {
    const Box& box = local.results[0];
    const int64_t group_size = conv.output.channels / conv.groups;
    local.attrs.set("groups", (box[conv.output.channel_dim()].size() + group_size - 1) / group_size);
    if (!local.windowed) return;
    set_sliding_attrs(local.attrs, part(conv.axes[0], box[conv.output.spatial_dim(0)]).axis,
                      part(conv.axes[1], box[conv.output.spatial_dim(1)]).axis);
  };
  return rule;
}

std::vector<AttrDef> convolution_attrs() {
  return {{"strides", AttrKind::Ints, Ints{1, 1}},
          {"paddings", AttrKind::Ints, Ints{0, 0}},
          {"padding_algorithm", AttrKind::String, "EXPLICIT"},
          {"dilations", AttrKind::Ints, Ints{1, 1}},
          {"groups", AttrKind::Int, 1},
          {"data_format", AttrKind::String, "NCHW"}};
}

template <int kFilter>
int64_t filter_fan_in(const Signature& op, int operand) {
  return operand == kFilter ? op.operand(kFilter).size() / op.operand(kFilter).shape[0] : 0;
}

void declare_forward(OpDefs& ops) {
  OpDef def{
      .name = "conv2d",
      .summary =
          "Convolution. The filter is [output channels, input channels / groups, height, width] in either "
          "layout; `paddings` is [h, w] or [top, bottom, left, right]. As in Paddle, `padding_algorithm` "
          "SAME also sets the dilations to 1.",
      .operands = {"input", "filter"},
      .attrs = convolution_attrs(),
      .traits = kNeedsPixels | kSumsProducts | kNeverFails,
      .infer = [](const Signature& op) { return Types{conv_geometry(op).output.type(op.operand(0).dtype)}; },
      .rule = [](const Signature& op) { return convolution_rule(op, conv_geometry(op), false); },
      .gradient = gradients::of_conv,
      .channels_last = ChannelsLast::Preferred,
      .to_channels_last = move_data_format,
      .fuses_as = FusesAs::Convolution,
      .fan_in = filter_fan_in<1>,
      .examples =
          {"f32[2, $c, $h, $w], f32[$o, $c, 3, 3] {paddings = [1, 1]}",
           "f32[$n, 3, 13, $w], f32[4, 3, 5, 2] {strides = [2, 3], paddings = [4, 7, 0, 1], dilations = [2, "
           "1]}",
           "f32[1, 2, 23, $w], f32[2, 2, $k, 1] {strides = [$s, 1], paddings = [$p, $q, 0, 0], dilations = "
           "[$d, 1]}",
           "f32[1, 4, $h, $w], f32[$o, 4, 1, 1] {strides = [2, 2], paddings = [2, 0]}",
           "f32[2, $h, $w, 8], f32[12, 2, 3, 2] {groups = 4, strides = [2, 1], padding_algorithm = \"SAME\", "
           "data_format = \"NHWC\"}"},
  };
  ops.push_back(def);
  def.name = "depthwise_conv2d";
  def.summary = "`conv2d`, under the name that Paddle gives it when each input channel is a group.";
  def.examples = {"f32[2, $c, $h, $w], f32[$c, 1, 5, 3] {groups = $c, paddings = [2, 1], strides = [2, 1]}",
                  "f32[$n, 7, 6, 4], f32[8, 1, 3, 3] {groups = 4, padding_algorithm = \"VALID\", data_format "
                  "= \"NHWC\"}"};
  ops.push_back(def);
}

void declare_transposed(OpDefs& ops) {
  OpDef def{
      .name = "conv2d_transpose",
      .summary =
          "The transpose of `conv2d`. The filter is [input channels, output channels / groups, height, "
          "width]. Paddings crop the result, or widen it if negative.",
      .operands = {"x", "filter"},
      .attrs = convolution_attrs(),
      .attr_operands = {"output_size"},
      .traits = kNeedsPixels | kSumsProducts,
      .infer =
          [](const Signature& op) {
            return Types{conv_transpose_geometry(op).output.type(op.operand(0).dtype)};
          },
      .rule = [](const Signature& op) { return convolution_rule(op, conv_transpose_geometry(op), true); },
      .gradient = gradients::of_conv_transpose,
      .channels_last = ChannelsLast::Preferred,
      .to_channels_last = move_data_format,
      .fan_in = filter_fan_in<1>,
      .examples =
          {"f32[2, $c, $h, $w], f32[$c, $o, 2, 2] {strides = [2, 2]}",
           "f32[$n, 2, $h, 3], f32[2, 3, 3, 1] {strides = [2, 3], paddings = [1, 0], dilations = [2, 1], "
           "output_padding = [1, 2]}",
           "f32[1, 2, $h, 2], f32[2, 2, $k, 1] {strides = [$s, 1], paddings = [$p, -1, 0, 0], dilations = "
           "[$d, 1]}",
           "f32[2, 4, 3, 6], f32[6, 2, 3, 3] {groups = 2, strides = [2, 2], output_size = [10, 7], "
           "data_format = \"NHWC\"}"},
  };
  def.attrs.push_back({"output_padding", AttrKind::Ints, Ints{}});
  def.attrs.push_back({"output_size", AttrKind::Ints, Ints{}});
  ops.push_back(def);
  def.name = "depthwise_conv2d_transpose";
  def.summary = "`conv2d_transpose`, under the name that Paddle gives it when each channel is a group.";
  def.examples = {"f32[2, $c, $h, $w], f32[$c, 1, 4, 4] {groups = $c, strides = [2, 2], paddings = [1, 1]}"};
  ops.push_back(def);
}

Types infer_deformable_conv(const Signature& op) {
  const ConvGeometry conv = deformable_conv_geometry(op);
  const int64_t groups = bounded_integer(op, "deformable_groups", 1);
  if (conv.input.channels != kDynamic && conv.input.channels % groups != 0)
    fail("{} channels do not divide into {} deformable groups", conv.input.channels, groups);
  for (const int operand : {1, 3}) {
    if (!op.has(operand)) continue;
    require_same_dtype(op, 0, operand);
    Image expected = conv.output;
    expected.channels =
        element_count(Shape{operand == 1 ? 2 : 1, groups, conv.axes[0].kernel, conv.axes[1].kernel});
    const Type type = expected.type(op.operand(0).dtype);
    if (!compatible(op.operand(operand), type))
      fail("the {} must be {}, not {}", operand == 1 ? "offset" : "mask", to_string(type),
           to_string(op.operand(operand)));
  }
  return {conv.output.type(op.operand(0).dtype)};
}

Rule deformable_conv_rule(const Signature& op) {
  Rule rule = Rule::einsum(
      op, op.attrs.integer("groups") == 1 ? "n___,n___,o___,n___->no__" : "n___,n___,____,n___->n___");
  mark_as_multiplying(rule, op, {0, 2});
  return rule;
}

SlidingAxis unfold_axis(const Signature& op, int axis) {
  require_length(op, "paddings", 4);
  const Ints& paddings = bounded_ints(op, "paddings", 0);
  SlidingAxis sliding{.input = image_operand(op).spatial_size(axis),
                      .kernel = bounded_pair(op, "kernel_sizes", 1)[axis],
                      .stride = bounded_pair(op, "strides", 1)[axis],
                      .dilation = bounded_pair(op, "dilations", 1)[axis],
                      .pad_before = paddings[axis],
                      .pad_after = paddings[2 + axis]};
  if (sliding.kernel > kMostParts)
    fail("a kernel size may be {} at most, not {}", kMostParts, sliding.kernel);
  resolve_output(sliding, false);
  return sliding;
}

Types infer_unfold(const Signature& op) {
  const Image x = image_operand(op);
  const SlidingAxis height = unfold_axis(op, 0);
  const SlidingAxis width = unfold_axis(op, 1);
  return {{op.operand(0).dtype,
           {x.batch, element_count(Shape{x.channels, height.kernel, width.kernel}),
            element_count(Shape{height.output, width.output})}}};
}

// Each tap of the window is a strided slice. Stacking them gives [N, C, taps down, taps across, rows,
// columns].
Values expand_unfold(Emitter& emitter, const Signature& op, const Values& operands) {
  const SlidingAxis axes[] = {unfold_axis(op, 0), unfold_axis(op, 1)};
  const Ints paddings = {
      0, 0, 0, 0, axes[0].pad_before, axes[0].pad_after, axes[1].pad_before, axes[1].pad_after};
  ValueId patches = emitter.emit("pad", operands, {{"paddings", paddings}});
  for (int axis = 0; axis < 2; ++axis) {
    const SlidingAxis& sliding = axes[axis];
    Values taps;
    for (int64_t start = 0; start < sliding.span(); start += sliding.dilation) {
      taps.push_back(emitter.emit("strided_slice", {patches},
                                  {{"axes", axis - 2},
                                   {"starts", start},
                                   {"ends", start + sliding.output * sliding.stride},
                                   {"strides", sliding.stride}}));
    }
    patches = emitter.emit("stack", taps, {{"axis", 2 + axis}});
  }
  return {emitter.emit("reshape", {patches}, {{"shape", op.result().shape}})};
}

}  // namespace

ConvGeometry deformable_conv_geometry(const Signature& op) {
  require_dense(op);
  return conv_geometry({op.def, op.attrs, {op.operands[0], op.operands[2]}});
}

ConvGeometry conv_geometry(const Signature& op) {
  ConvGeometry conv = read_geometry(op, 0);
  const Shape& filter = op.operand(1).shape;
  check_input_channels(op, conv, element_count(Shape{filter[1], conv.groups}));
  for (SlidingAxis& sliding : conv.axes) resolve_output(sliding, false);
  conv.output = {conv.input.batch, filter[0], conv.axes[0].output, conv.axes[1].output,
                 conv.input.channels_last};
  return conv;
}

ConvGeometry conv_transpose_geometry(const Signature& op) {
  ConvGeometry conv = read_geometry(op, std::numeric_limits<int32_t>::min());
  const Shape& filter = op.operand(1).shape;
  check_input_channels(op, conv, filter[0]);
  for (int axis = 0; axis < 2; ++axis) {
    SlidingAxis& sliding = conv.axes[axis];
    sliding.output = transposed_output(op, axis, sliding);
    sliding.pad_after =
        (sliding.input - 1) * sliding.stride + sliding.span() - sliding.pad_before - sliding.output;
  }
  conv.output = {conv.input.batch, element_count(Shape{filter[1], conv.groups}), conv.axes[0].output,
                 conv.axes[1].output, conv.input.channels_last};
  return conv;
}

void declare_conv_ops(OpDefs& ops) {
  declare_forward(ops);
  declare_transposed(ops);
  ops.push_back({
      .name = "deformable_conv",
      .summary =
          "`conv2d` in NCHW whose taps are moved by `offset`, a (down, across) pair for each tap of each "
          "deformable group at each place, and scaled by `mask`.",
      .operands = {"x", "offset", "filter", "mask?"},
      .attrs = {{"strides", AttrKind::Ints, Ints{1, 1}},
                {"paddings", AttrKind::Ints, Ints{0, 0}},
                {"dilations", AttrKind::Ints, Ints{1, 1}},
                {"deformable_groups", AttrKind::Int, 1},
                {"groups", AttrKind::Int, 1},
                {"im2col_step", AttrKind::Int, 64}},
      .traits = kNeedsPixels,
      .infer = infer_deformable_conv,
      .rule = deformable_conv_rule,
      .differentiable_form = gradients::deformable_conv_by_gathers,
      .fan_in = filter_fan_in<2>,
      .examples =
          {"f32[$n, 2, $h, 3], f32[$n, 18, $h, 3], f32[$o, 2, 3, 3], f32[$n, 9, $h, 3] {paddings = [1, 1]}",
           "f32[$n, 4, 3, 4], f32[$n, 8, 3, 3], f32[6, 2, 1, 2] {groups = 2, deformable_groups = 2}"},
  });
  ops.push_back({
      .name = "unfold",
      .summary = "The windows of NCHW images as columns: [N, C * taps, places]. `paddings` is [top, left, "
                 "bottom, right].",
      .operands = {"x"},
      .attrs = {{"kernel_sizes", AttrKind::Ints},
                {"strides", AttrKind::Ints, Ints{1, 1}},
                {"paddings", AttrKind::Ints, Ints{0, 0, 0, 0}},
                {"dilations", AttrKind::Ints, Ints{1, 1}}},
      .traits = kNeedsPixels | kMayTakeLong,
      .infer = infer_unfold,
      .expand = expand_unfold,
      .examples = {"f32[$n, $c, $h, 5] {kernel_sizes = [3, 2], strides = [2, 1], paddings = [1, 0, 1, 2], "
                   "dilations = [1, 2]}"},
  });
}

}  // namespace pirogue
