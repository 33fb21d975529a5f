// The ops that `fuse` makes for one machine: products with their epilogues, and the packing of their weights.

#include "ir/ops/fused.h"

#include <algorithm>
#include <limits>

#include "ir/ops/support.h"

namespace pirogue {
namespace {

constexpr int64_t kWinogradPlanes = 36;

// With `open_images`, the input and the residual need only their channels known.
void require_static_floats(const Signature& op, bool open_images = false) {
  if (!op.runtime_attrs.empty()) fail("its attributes must be constant");
  for (int i = 0; i < op.operand_count(); ++i) {
    if (!op.has(i) || (i == kWeights && narrow_format_of(op.attrs))) continue;
    require_dtype(op, i, {DType::F32, DType::F16, DType::BF16});
    require_same_dtype(op, 0, i);
    const Type& type = op.operand(i);
    if (type.is_static()) continue;
    const bool may_be_open = open_images && (i == kInput || i == kResidual) && type.kind == ValueKind::Dense;
    if (!may_be_open || type.shape.back() == kDynamic) fail("the shape of {} must be known", to_string(type));
  }
}

void require_shape(const Signature& op, int operand, const Shape& shape) {
  if (!op.has(operand) || compatible(op.operand(operand).shape, shape)) return;
  fail("operand {} must have the shape {}, but is {}", operand, shape_string(shape),
       to_string(op.operand(operand)));
}

Shape packed_shape(const Signature& op, int64_t matrices, int64_t depth, int64_t columns) {
  if (op.def->name.starts_with("fused_") && op.attrs.integer("panel_width") == 0) {
    return op.attrs.flag("transposed") ? Shape{matrices, columns, depth} : Shape{matrices, depth, columns};
  }
  require_dtype(op, 0, {DType::F32});
  const int64_t width = bounded_integer(op, "panel_width", 1);
  return {matrices, (columns + width - 1) / width, depth, width};
}

Types infer_pack_matrix(const Signature& op) {
  require_static_floats(op);
  require_rank(op, 0, 3);
  const Shape& x = op.operand(0).shape;
  const bool transposed = op.attrs.flag("transposed");
  return {{DType::F32, packed_shape(op, x[0], x[transposed ? 2 : 1], x[transposed ? 1 : 2])}};
}

Types infer_pack_winograd(const Signature& op) {
  require_static_floats(op);
  require_rank(op, 0, 4);
  const Shape& filter = op.operand(0).shape;
  const int64_t taps = filter[2] == 5 ? 5 : 3;
  require_shape(op, 0, {filter[0], filter[1], taps, taps});
  return {{DType::F32, packed_shape(op, kWinogradPlanes, filter[1], filter[0])}};
}

Types with_epilogue(const Signature& op, const Shape& result) {
  for (const int operand : {kBias, kScale, kShift}) require_shape(op, operand, {result.back()});
  require_shape(op, kResidual, result);
  if (op.has(kScale) != op.has(kShift)) fail("it takes a scale and a shift together");
  return {{op.operand(kInput).dtype, result}};
}

Types infer_fused_matmul(const Signature& op) {
  require_static_floats(op);
  require_rank(op, kInput, 2);
  const Shape& x = op.operand(kInput).shape;
  const int64_t columns = bounded_integer(op, "columns", 0);
  require_shape(op, kWeights, matrix_type(op, x[1], columns).shape);
  return with_epilogue(op, {x[0], columns});
}

Types infer_fused_conv(const Signature& op) {
  const ConvGeometry conv = fused_conv_geometry(op);
  const int64_t inputs = conv.input.channels / conv.groups, outputs = conv.output.channels / conv.groups;
  const int64_t depth = element_count(Shape{conv.axes[0].kernel, conv.axes[1].kernel, inputs});
  require_shape(op, kWeights, packed_shape(op, conv.groups, depth, outputs));
  require_shape(op, kWinogradWeights, packed_shape(op, kWinogradPlanes, inputs, outputs));
  if (op.has(kWinogradWeights) && !fits_winograd(conv)) fail("Winograd's method does not fit its window");
  return with_epilogue(op, conv.output.type(DType::F32).shape);
}

Types infer_fused_depthwise(const Signature& op) {
  const ConvGeometry conv = fused_conv_geometry(op);
  if (conv.groups != conv.input.channels || conv.groups != conv.output.channels) {
    fail("each channel must be a group");
  }
  require_shape(op, kWeights, {conv.axes[0].kernel, conv.axes[1].kernel, conv.groups});
  return with_epilogue(op, conv.output.type(DType::F32).shape);
}

double fused_flops(const Signature& op, const LocalShapes& local) {
  auto depth = static_cast<double>(local.operands[kInput].back());
  if (op.attrs.has("kernel_size"))
    depth *= elements_of(op.attrs.ints("kernel_size")) / static_cast<double>(op.attrs.integer("groups"));
  return 2 * elements_of(local.results[0]) * depth;
}

// Only the kernels on packed weights promise this. Winograd's may need the residual for a second try.
std::optional<int> overwrites_residual(const Signature& op) {
  const bool is_packed = op.attrs.has("panel_width") && op.attrs.integer("panel_width") > 0;
  return is_packed && !op.has(kWinogradWeights) ? std::optional<int>(kResidual) : std::nullopt;
}

OpDef fused_op(std::string name, const std::string& product, std::vector<AttrDef> attrs,
               Types (*infer)(const Signature&)) {
  attrs.push_back({"columns", AttrKind::Int});
  attrs.push_back({"activation", AttrKind::String, "none"});
  attrs.push_back({"alpha", AttrKind::Float, 0.0});
  attrs.push_back({"beta", AttrKind::Float, 0.0});
  attrs.push_back({"scale_first", AttrKind::Bool, false});
  return {
      .name = std::move(name),
      .summary =
          "activation(product + bias + residual) * scale + shift, with `columns` in the last dim; with "
          "`scale_first` the activation comes last. The activation prelu takes the scale as its slopes. " +
          product,
      .operands = {"x", "weights", "bias?", "residual?", "scale?", "shift?"},
      .attrs = std::move(attrs),
      .traits = kInternal | kSumsProducts,
      .infer = infer,
      .overwrites = overwrites_residual,
      .flops = fused_flops,
  };
}

}  // namespace

std::optional<FusedActivation> as_activation(const OpDef& def, const Attrs& attrs) {
  return def.activation != nullptr ? def.activation(attrs) : std::nullopt;
}

Type matrix_type(const Signature& op, int64_t depth, int64_t columns) {
  if (narrow_format_of(op.attrs)) return NarrowLayout::packed(op.attrs, columns, depth).type();
  return {op.operand(0).dtype, packed_shape(op, 1, depth, columns)};
}

std::vector<AttrDef> matrix_attrs() {
  return {{"panel_width", AttrKind::Int},
          {"transposed", AttrKind::Bool, false},
          {"format", AttrKind::String, ""},
          {"lead", AttrKind::Int, 0}};
}

ConvGeometry fused_conv_geometry(const Signature& op) {
  require_static_floats(op, /*open_images=*/true);
  require_rank(op, kInput, 4);
  const Shape& x = op.operand(kInput).shape;
  ConvGeometry conv{.input = {x[0], x[3], x[1], x[2], true}, .groups = bounded_integer(op, "groups", 1)};
  const Ints& kernel_size = bounded_pair(op, "kernel_size", 1);
  const Ints& strides = bounded_pair(op, "strides", 1);
  const Ints& dilations = bounded_pair(op, "dilations", 1);
  for (int axis = 0; axis < 2; ++axis) {
    SlidingAxis& sliding = conv.axes[axis];
    sliding.input = conv.input.spatial_size(axis);
    sliding.kernel = kernel_size[axis];
    sliding.stride = strides[axis];
    sliding.dilation = dilations[axis];
    resolve_padding(op, axis, 0, sliding);
    resolve_output(sliding, false);
  }
  conv.output = {x[0], bounded_integer(op, "columns", 1), conv.axes[0].output, conv.axes[1].output, true};
  if (conv.input.channels % conv.groups != 0 || conv.output.channels % conv.groups != 0) {
    fail("its channels do not make {} equal groups", conv.groups);
  }
  return conv;
}

bool is_pointwise(const ConvGeometry& conv) {
  const auto fits = [](const SlidingAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad_before == 0 && axis.input == axis.output;
  };
  return conv.groups == 1 && fits(conv.axes[0]) && fits(conv.axes[1]);
}

bool fits_winograd(const ConvGeometry& conv) {
  const SlidingAxis &down = conv.axes[0], &across = conv.axes[1];
  return conv.groups == 1 && down.stride == 1 && across.stride == 1 && down.kernel == across.kernel &&
         (down.kernel == 3 || down.kernel == 5);
}

void declare_fused_ops(OpDefs& ops) {
  const AttrDef panel_width = {"panel_width", AttrKind::Int};
  const AttrDef transposed = {"transposed", AttrKind::Bool, false};
  ops.push_back({
      .name = "pack_matrix",
      .summary =
          "Stores each [depth, columns] matrix of x, or with `transposed` each [columns, depth] one, as "
          "panels of [depth, panel_width], the last padded with zeros.",
      .operands = {"x"},
      .attrs = {panel_width, transposed},
      .traits = kInternal,
      .infer = infer_pack_matrix,
  });
  ops.push_back({
      .name = "pack_winograd",
      .summary = "The 36 packed [inputs, outputs] matrices of an [outputs, inputs, 3, 3] or [outputs, "
                 "inputs, 5, 5] filter.",
      .operands = {"filter"},
      .attrs = {panel_width},
      .traits = kInternal,
      .infer = infer_pack_winograd,
  });
  ops.push_back(fused_op("fused_matmul",
                         "The product is that of x and one packed matrix. With a `panel_width` of 0, the "
                         "weights are what `pack_matrix` would be given, as `transposed` says. With a "
                         "`format`, they come from `pack_narrow`.",
                         matrix_attrs(), infer_fused_matmul));
  std::vector<AttrDef> window = {{"kernel_size", AttrKind::Ints},
                                 {"strides", AttrKind::Ints},
                                 {"dilations", AttrKind::Ints},
                                 {"paddings", AttrKind::Ints},
                                 {"groups", AttrKind::Int}};
  ops.push_back(fused_op("fused_depthwise_conv2d",
                         "The product is a channels-last convolution with [height, width, channels] weights.",
                         window, infer_fused_depthwise));
  window.push_back(panel_width);
  window.push_back(transposed);
  ops.push_back(
      fused_op("fused_conv2d",
               "The product is a channels-last convolution with a packed [height * width * inputs, "
               "outputs] matrix for each group. `winograd` is the same filter from `pack_winograd`.",
               window, infer_fused_conv));
  ops.back().operands.push_back("winograd?");
}

}  // namespace pirogue
