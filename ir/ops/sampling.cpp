// The ops that read an image at places that another operand gives.

#include "ir/gradients/gradients.h"
#include "ir/ops/sliding.h"
#include "ir/ops/support.h"

namespace pirogue {
namespace {

Types infer_grid_sample(const Signature& op) {
  const Image x = image_operand(op);
  require_float(op, 0);
  require_same_dtype(op, 0, 1);
  require_rank(op, 1, 4);
  const std::string& mode = op.attrs.string("mode");
  const std::string& padding = op.attrs.string("padding_mode");
  if (mode != "bilinear" && mode != "nearest") fail("mode must be bilinear or nearest, not '{}'", mode);
  if (padding != "zeros" && padding != "border" && padding != "reflection")
    fail("padding_mode must be zeros, border or reflection, not '{}'", padding);
  const Shape& grid = op.operand(1).shape;
  merge_dims(grid[3], 2, "the grid's last dim and the number of coordinates");
  return {{op.operand(0).dtype,
           {merge_dims(x.batch, grid[0], "the batches of x and the grid"), x.channels, grid[1], grid[2]}}};
}

Types infer_roi_align(const Signature& op) {
  const Image x = image_operand(op);
  require_float(op, 0);
  require_same_dtype(op, 0, 1);
  require_rank(op, 1, 2);
  merge_dims(op.operand(1).shape[1], 4, "the last dim of the boxes and the number of coordinates");
  if (op.has(2)) {
    require_dtype(op, 2, {DType::I32, DType::I64});
    merge_dims(op.operand(2).size(), x.batch, "the length of boxes_num and the batch");
  }
  bounded_integer(op, "sampling_ratio", std::numeric_limits<int32_t>::min());
  return {{op.operand(0).dtype,
           {op.operand(1).shape[0], x.channels, bounded_integer(op, "pooled_height", 1),
            bounded_integer(op, "pooled_width", 1)}}};
}

Rule linear_in_image(Rule rule) {
  rule.linear = {{0}};
  return rule;
}

}  // namespace

void declare_sampling_ops(OpDefs& ops) {
  ops.push_back({
      .name = "grid_sample",
      .summary = "Reads NCHW images at the (x, y) pairs in the grid, in which -1 and 1 are the edges. "
                 "Halfway between two pixels the nearest is the even one, or with `halves_away` the one "
                 "farther from pixel 0.",
      .operands = {"x", "grid"},
      .attrs = {{"mode", AttrKind::String, "bilinear"},
                {"padding_mode", AttrKind::String, "zeros"},
                {"align_corners", AttrKind::Bool, true},
                {"halves_away", AttrKind::Bool, false}},
      .traits = kNeedsPixels,
      .infer = infer_grid_sample,
      .rule = [](const Signature& op) { return linear_in_image(Rule::einsum(op, "nc__,nhw_->nchw")); },
      .differentiable_form = gradients::grid_sample_by_gathers,
      .examples =
          {"f32[$n, $c, 4, 5], f32[$n, $h, 3, 2]",
           "f32[2, $c, $h, $w], f32[2, 3, $q, 2] {padding_mode = \"reflection\", align_corners = false}",
           "f32[$n, 2, 3, 4], f32[$n, $h, $w, 2] {mode = \"nearest\", padding_mode = \"border\"}"},
  });
  ops.push_back({
      .name = "roi_align",
      .summary =
          "Pools each box of NCHW images to a fixed size, averaging bilinear samples. `boxes_num`, or else "
          "the boxes' sequence offsets, says how many belong to each image.",
      .operands = {"x", "boxes", "boxes_num?"},
      .attrs = {{"pooled_height", AttrKind::Int, 1},
                {"pooled_width", AttrKind::Int, 1},
                {"spatial_scale", AttrKind::Float, 1.0},
                {"sampling_ratio", AttrKind::Int, -1},
                {"aligned", AttrKind::Bool, false}},
      .traits = kNeedsPixels | kMayTakeLong,
      .infer = infer_roi_align,
      .rule = [](const Signature& op) { return linear_in_image(Rule::einsum(op, "_c__,__->_c__")); },
      .examples =
          {"f32[2, $c, $h, $w], f32[6, 4] in 0..9, i32[2] in 3..4 {pooled_height = 2, pooled_width = 3}"},
  });
}

}  // namespace pirogue
