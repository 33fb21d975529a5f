// Resizing lines and volumes, which is written with that of images.

#include "ir/ops/resizing.h"

#include "ir/ops/formula.h"

namespace pirogue {
namespace {

bool has_channels_last(const Signature& op) { return op.attrs.string("data_format").ends_with('C'); }

// Of the `axis`th of the dims that are resized; 0 if a size is given.
float scale_along(const Signature& op, int axis) {
  const Floats& scales = op.attrs.floats("scale");
  if (scales.empty() || !op.attrs.ints("size_tensor").empty()) return 0;
  if (scales.size() != 1 && std::ssize(scales) != op.operand(0).rank() - 2)
    fail("it takes one scale, or one for each dim");
  const auto scale = static_cast<float>(scales[scales.size() == 1 ? 0 : axis]);
  if (!(scale > 0)) fail("scale must be above 0, but is {}", scale);
  return scale;
}

int64_t resized_size(const Signature& op, int axis, int64_t input) {
  const int count = op.operand(0).rank() - 2;
  for (const char* name : {"size_tensor", "out_size"}) {
    if (op.is_runtime(name)) return kDynamic;
    if (op.attrs.ints(name).empty()) continue;
    require_length(op, name, count);
    return bounded_ints(op, name, 1)[axis];
  }
  if (op.is_runtime("scale")) return kDynamic;
  constexpr const char* kSizes[] = {"out_d", "out_h", "out_w"};
  const float scale = scale_along(op, axis), size = static_cast<float>(input) * scale;
  if (scale == 0) return bounded_integer(op, kSizes[3 - count + axis], 1);
  if (input != kDynamic && !(size >= 1 && size < 0x1p31F))
    fail("a dim of {} cannot be scaled by {}", input, scale);
  return input == kDynamic ? kDynamic : static_cast<int64_t>(size);
}

template <int kResized>
Types infer_resizing(const Signature& op) {
  require_rank(op, 0, kResized + 2);
  Types types = like_first_float(op);
  for (int axis = 0; axis < kResized; ++axis) {
    int64_t& size = types[0].shape[axis + (has_channels_last(op) ? 1 : 2)];
    if (size == 0) fail("{} has no points to resize", to_string(op.operand(0)));
    size = resized_size(op, axis, size);
  }
  return types;
}

// One dim at a time, as the rows of images.
Term resized_by_lines(const Terms& x, const Signature& op) {
  Term y = x[0].op("assign").widened();
  const Shape& wanted = op.result().shape;
  for (int axis = 0; axis < y.rank() - 2 && y.shape() != wanted; ++axis) {
    const int dim = axis + (has_channels_last(op) ? 1 : 2);
    Shape shape = y.shape();
    const int64_t before = element_count(Shape(shape.begin(), shape.begin() + dim)),
                  after = element_count(Shape(shape.begin() + dim + 1, shape.end()));
    Attrs attrs = {{"out_size", Ints{wanted[dim], 1}}, {"data_format", "NHWC"}};
    for (const char* name : {"align_corners", "align_mode"}) attrs.set(name, op.attrs.at(name));
    if (const float scale = scale_along(op, axis); scale > 0) attrs.set("scale", Floats{scale, 1});
    y = y.reshaped({before, shape[dim], 1, after}).op("bilinear_interp", attrs);
    shape[dim] = wanted[dim];
    y = y.reshaped(shape);
  }
  return y.cast(x[0].dtype());
}

Term resized_of(const Terms& x, const Signature& op) {
  // An image that keeps its size is copied whatever the scale, where such a dim of a volume is not.
  for (int axis = 0; axis < x[0].rank() - 2 && x[0].shape() != op.result().shape; ++axis) {
    const int dim = axis + (has_channels_last(op) ? 1 : 2);
    const float scale = scale_along(op, axis);
    if (x[0].shape()[dim] == op.result().shape[dim] && x[0].shape()[dim] > 1 && scale != 0 && scale != 1 &&
        !op.attrs.flag("align_corners"))
      fail("the scale {} is unsupported, since it leaves the size of its dim unchanged", scale);
  }
  return resized_by_lines(x, op);
}

OpDef resizing_op(const char* name, const char* summary, Types (*infer)(const Signature&), Strings examples) {
  return {.name = name,
          .summary = summary,
          .operands = {"x"},
          .attrs = resizing_attrs(),
          .attr_operands = {"out_size", "size_tensor", "scale"},
          .infer = infer,
          .expand = by_formula<resized_of>,
          .examples = std::move(examples)};
}

}  // namespace

std::vector<AttrDef> resizing_attrs() {
  return {{"data_format", AttrKind::String, "NCHW"},
          {"out_d", AttrKind::Int, 0},
          {"out_h", AttrKind::Int, 0},
          {"out_w", AttrKind::Int, 0},
          {"scale", AttrKind::Floats, Floats{}},
          {"interp_method", AttrKind::String, "bilinear"},
          {"align_corners", AttrKind::Bool, true},
          {"align_mode", AttrKind::Int, 1},
          {"out_size", AttrKind::Ints, Ints{}},
          {"size_tensor", AttrKind::Ints, Ints{}}};
}

void declare_resizing_ops(OpDefs& ops) {
  ops.push_back(resizing_op("linear_interp",
                            "As `bilinear_interp`, for lines. Channels are last if `data_format` ends in C.",
                            infer_resizing<1>,
                            {"f32[$n, 2, $w] {scale = [2.5], align_corners = false, align_mode = 0}",
                             R"(f32[1, $w, $c] {out_w = $p, data_format = "NHWC"})"}));
  ops.push_back(
      resizing_op("trilinear_interp", "The same, for volumes.", infer_resizing<3>,
                  {"f32[1, $c, $d, 2, 2] {scale = [2.0, 1.5, 1.0], align_corners = false, align_mode = 0}",
                   R"(f32[1, $d, 2, 3, $c] {out_d = $p, out_h = 3, out_w = 2, data_format = "NDHWC"})"}));
}

}  // namespace pirogue
