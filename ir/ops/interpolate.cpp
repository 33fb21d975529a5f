// Resizing images. Positions are worked out in f32, as Paddle does, since their rounding picks the pixel.

#include <cmath>

#include "ir/gradients/gradients.h"
#include "ir/ops/channels_last.h"
#include "ir/ops/limits.h"
#include "ir/ops/resizing.h"
#include "ir/ops/selection.h"
#include "ir/ops/sliding.h"
#include "ir/ops/support.h"

namespace pirogue {
namespace {

enum class Method : uint8_t { Nearest, Linear, Cubic };

// How one dim of the whole image is resized.
struct Resize {
  Method method = Method::Nearest;
  bool align_corners = false;
  bool half_pixel = false;
  int64_t input = 0;
  int64_t output = 0;
  float ratio = 0;  // inputs for each output
  Range outputs;    // those that this op makes
};

Method method_of(const Signature& op) {
  const std::string& name = op.def->name;
  return name.ends_with("nearest_interp")   ? Method::Nearest
         : name.ends_with("bicubic_interp") ? Method::Cubic
                                            : Method::Linear;
}

bool is_legacy(const Signature& op) { return op.def->name.starts_with("legacy_"); }
bool is_part(const Signature& op) { return !op.attrs.ints("part_of").empty(); }

// 0 if there is none.
float scale_of(const Signature& op, int axis) {
  const Floats& scales = op.attrs.floats("scale");
  if (scales.empty() || !op.attrs.ints("size_tensor").empty()) return 0;
  const auto scale = static_cast<float>(scales[scales.size() == 1 ? 0 : axis]);
  // With a size given as well, nothing else would stop a scale whose inverse overflows.
  if (scale > 0 && scale < 0x1p-48F) fail("the scale {} is too small", scale);
  if (scale > 0) return scale;
  if (!is_legacy(op)) fail("scale must be above 0, but is {}", to_string(op.attrs.at("scale")));
  return 0;
}

int64_t output_size(const Signature& op, int axis, int64_t input) {
  for (const char* name : {"size_tensor", "out_size"}) {
    if (op.is_runtime(name)) return kDynamic;
    if (!op.attrs.ints(name).empty()) return bounded_pair(op, name, 1)[axis];
  }
  if (op.is_runtime("scale")) return kDynamic;
  const float scale = scale_of(op, axis);
  if (scale == 0) return bounded_integer(op, axis == 0 ? "out_h" : "out_w", 1);
  if (input == kDynamic) return kDynamic;
  const float size = static_cast<float>(input) * scale;
  if (!(size >= 1 && size < 0x1p31F)) fail("a dim of {} cannot be scaled by {}", input, scale);
  return static_cast<int64_t>(size);
}

int64_t whole_input(const Signature& op, int axis) {
  if (!is_part(op)) return image_operand(op).spatial_size(axis);
  require_length(op, "part_of", 6);
  return bounded_ints(op, "part_of", 0)[3 * axis];
}

Resize resize_of(const Signature& op, int axis) {
  Resize resize{.method = method_of(op),
                .align_corners = op.attrs.flag("align_corners"),
                .input = whole_input(op, axis)};
  if (resize.input == 0) fail("an image with no pixels cannot be resized");
  resize.output = output_size(op, axis, resize.input);
  const Ints& part = op.attrs.ints("part_of");
  resize.outputs = is_part(op) ? Range{part[3 * axis + 1], part[3 * axis + 2]} : Range{0, resize.output};
  resize.half_pixel =
      !resize.align_corners && (resize.method == Method::Cubic ||
                                (resize.method == Method::Linear && op.attrs.integer("align_mode") == 0));
  const float scale = is_legacy(op) ? 0 : scale_of(op, axis);
  const int64_t other_input = whole_input(op, 1 - axis);
  if (resize.output == resize.input && output_size(op, 1 - axis, other_input) == other_input) {
    resize.ratio = 1;  // whatever the scale
  } else if (resize.output > 1 && resize.align_corners) {
    resize.ratio = static_cast<float>(resize.input - 1) / static_cast<float>(resize.output - 1);
  } else if (resize.output > 1) {
    resize.ratio = scale > 0 ? static_cast<float>(1.0 / scale)
                             : static_cast<float>(resize.input) / static_cast<float>(resize.output);
  }
  return resize;
}

// Keys' cubic kernel, with a = -0.75.
float cubic_weight(float distance) {
  constexpr float kA = -0.75F;
  if (distance <= 1) return 1 + distance * distance * ((kA + 2) * distance - (kA + 3));
  return kA * (distance - 1) * (distance - 2) * (distance - 2);
}

// Sources are indices of the whole input.
InterpolationAxis taps_of(const Resize& resize, Range outputs) {
  InterpolationAxis axis{resize.method == Method::Nearest ? 1 : resize.method == Method::Linear ? 2 : 4};
  const auto add = [&](float source, float weight) {
    axis.sources.push_back(
        std::min(static_cast<int64_t>(std::clamp(source, 0.0F, 0x1p62F)), resize.input - 1));
    axis.weights.push_back(weight);
  };
  for (int64_t output = outputs.begin; output < outputs.end; ++output) {
    const auto index = static_cast<float>(output);
    float place = resize.half_pixel ? resize.ratio * (index + 0.5F) - 0.5F : resize.ratio * index;
    if (resize.method == Method::Linear) place = std::max(place, 0.0F);
    const float below = std::floor(place);
    if (resize.method == Method::Nearest) {
      add(resize.align_corners ? std::round(place) : below, 1);
    } else if (resize.method == Method::Linear) {
      add(below, 1 - (place - below));
      add(below + 1, place - below);
    } else {
      for (const float tap : {-1.0F, 0.0F, 1.0F, 2.0F})
        add(below + tap, cubic_weight(std::fabs(place - below - tap)));
    }
  }
  return axis;
}

// The inputs that `outputs` read, ascending. A rank holds just these.
Ints inputs_read(const Resize& resize, Range outputs) {
  Ints inputs = taps_of(resize, outputs).sources;
  std::sort(inputs.begin(), inputs.end());
  inputs.erase(std::unique(inputs.begin(), inputs.end()), inputs.end());
  return inputs;
}

Window as_runs(const Ints& indices) {
  Window runs;
  for (const int64_t index : indices) {
    if (!runs.empty() && runs.back().count == 1) runs.back().step = index - runs.back().start;
    if (!runs.empty() && runs.back().start + runs.back().count * runs.back().step == index) {
      ++runs.back().count;
    } else {
      runs.push_back({index, 1});
    }
  }
  return runs;
}

int64_t result_size(const Signature& op, int axis) {
  const Resize resize = resize_of(op, axis);
  if (!is_part(op)) return resize.output;
  const int64_t held = image_operand(op).spatial_size(axis);
  if (resize.outputs.size() < 0 || resize.outputs.end > std::min(resize.output, kLongestListedDim) ||
      !compatible(static_cast<int64_t>(inputs_read(resize, resize.outputs).size()), held)) {
    fail("part_of = {} does not fit {}", to_string(op.attrs.at("part_of")), to_string(op.operand(0)));
  }
  return resize.outputs.size();
}

Types infer_interpolation(const Signature& op) {
  Image image = image_operand(op);
  require_domain(op, 0, method_of(op) == Method::Nearest ? Domain::Real : Domain::Float);
  image.height = result_size(op, 0);
  image.width = result_size(op, 1);
  return {image.type(op.operand(0).dtype)};
}

Rule interpolation_rule(const Signature& op) {
  Rule rule = channelwise_rule(op);
  rule.linear = {{0}};
  rule.only_moves_data = method_of(op) == Method::Nearest;
  const Image image = image_operand(op);
  const auto is_long = [&](int axis) {
    return op.result().shape[image.spatial_dim(axis)] > kLongestListedDim;
  };
  if (is_part(op) || is_long(0) || is_long(1)) return rule;
  for (int axis = 0; axis < 2; ++axis) {
    add_windowed_dim(rule, op, image.spatial_dim(axis), [resize = resize_of(op, axis)](Range range) {
      return as_runs(inputs_read(resize, range));
    });
  }
  rule.localize = [image](LocalOp& local) {
    if (!local.windowed) return;
    const Range rows = local.results[0][image.spatial_dim(0)];
    const Range columns = local.results[0][image.spatial_dim(1)];
    local.attrs.set("part_of",
                    Ints{image.height, rows.begin, rows.end, image.width, columns.begin, columns.end});
  };
  return rule;
}

OpDef interpolation_op(std::string name, std::string summary, Strings examples) {
  std::vector<AttrDef> attrs = resizing_attrs();
  attrs.push_back({"part_of", AttrKind::Ints, Ints{}});
  return {
      .name = std::move(name),
      .summary = std::move(summary),
      .operands = {"x"},
      .attrs = std::move(attrs),
      .attr_operands = {"out_size", "size_tensor", "scale"},
      .infer = infer_interpolation,
      .rule = interpolation_rule,
      .gradient = gradients::of_interpolation,
      .in_half = InHalf::WithOperands,
      .channels_last = ChannelsLast::WithFirst,
      .to_channels_last = move_data_format,
      .examples = std::move(examples),
  };
}

}  // namespace

InterpolationAxis interpolation_axis(const Signature& op, int axis) {
  const Resize resize = resize_of(op, axis);
  InterpolationAxis taps = taps_of(resize, resize.outputs);
  if (!is_part(op)) return taps;
  const Ints held = inputs_read(resize, resize.outputs);
  for (int64_t& source : taps.sources)
    source = std::lower_bound(held.begin(), held.end(), source) - held.begin();
  return taps;
}

void declare_interpolate_ops(OpDefs& ops) {
  const Strings examples = {
      "f32[2, $c, $h, $w] {scale = [2.0, 1.5], align_corners = false, align_mode = 0}",
      "f32[$n, 2, 19, $w] {out_h = $p, out_w = $q}",
      "f32[2, $h, $w, $c] {out_size = [13, $q], align_corners = false, data_format = \"NHWC\"}"};
  ops.push_back(interpolation_op("nearest_interp",
                                 "Resizes images to the first that is given of `size_tensor`, `out_size`, "
                                 "`scale`, and `out_h` by `out_w`. "
                                 "The op's name picks the method, not `interp_method`. `part_of` is set in a "
                                 "rank's program: for each dim, "
                                 "the whole input's size and the range of outputs.",
                                 examples));
  ops.push_back(
      interpolation_op("bilinear_interp",
                       "As `nearest_interp`, from 2 by 2 pixels. They are taken at their centres only if "
                       "`align_mode` is 0 and `align_corners` is false. As in Paddle, a dim that is resized "
                       "to one pixel takes the first, and not the middle.",
                       examples));
  ops.push_back(interpolation_op("bicubic_interp", "As `nearest_interp`, from 4 by 4 pixels.", examples));
  for (const char* name : {"nearest_interp", "bilinear_interp"}) {
    ops.push_back(interpolation_op(
        fmt::format("legacy_{}", name),
        fmt::format("The first version of `{}`: `scale` gives only the result's size, and 0 stands for none.",
                    name),
        {"f32[2, $c, $h, $w] {scale = 1.7, align_corners = false}"}));
  }
}

}  // namespace pirogue
