// Poolings, norms and losses that few models use.

#include "ir/gradients/gradients.h"
#include "ir/ops/formula.h"
#include "ir/ops/sliding.h"

namespace pirogue {
namespace {

// The average pooling that has its windows.
Signature as_average(Signature op) {
  op.attrs.set("pooling_type", "avg");
  op.attrs.set("exclusive", false);
  op.attrs.erase("norm_type");
  return op;
}

Types infer_lp_pool(const Signature& op) {
  if (op.attrs.flag("adaptive")) fail("its adaptive form is unsupported");
  if (op.attrs.number("norm_type") == 0) fail("norm_type must not be 0");
  if (op.attrs.number("norm_type") == -INFINITY) fail("a norm_type of minus infinity is unsupported");
  return {pool_geometry(as_average(op)).output.type(op.operand(0).dtype)};
}

Term lp_pool_of(const Terms& x, const Signature& op) {
  const PoolGeometry pool = pool_geometry(as_average(op));
  const SlidingAxis &down = pool.axes[0], &across = pool.axes[1];
  const double power = op.attrs.number("norm_type");
  if (power == INFINITY) {
    // As in Paddle, the largest element, and not the largest magnitude.
    Attrs largest = as_average(op).attrs;
    largest.set("pooling_type", "max");
    return x[0].op("pool2d", std::move(largest));
  }
  Term powers = x[0].op("pow", {{"y", power}});
  for (const int axis : {0, 1})
    powers =
        padded(powers, pool.input.spatial_dim(axis), pool.axes[axis].pad_before, pool.axes[axis].pad_after);
  const Term means = powers.op("pool2d", {{"kernel_size", Ints{down.kernel, across.kernel}},
                                          {"strides", Ints{down.stride, across.stride}},
                                          {"pooling_type", "avg"},
                                          {"data_format", op.attrs.at("data_format")}});
  return (means * static_cast<double>(down.kernel * across.kernel)).op("pow", {{"y", 1 / power}});
}

Types infer_spectral_norm(const Signature& op) {
  constexpr int64_t kMostIterations = 1000;
  require_like_floats(op);
  const Type& weight = op.operand(0);
  const int dim = wrap_axis(op.attrs.integer("dim"), weight.rank());
  require_count(op, 1, weight.shape[dim], "u");
  require_count(op, 2, element_count(without_dim(weight.shape, dim)), "v");
  if (bounded_integer(op, "power_iters", 0) > kMostIterations)
    fail("power_iters must be {} at most", kMostIterations);
  return {weight};
}

Term spectral_norm_of(const Terms& x, const Signature& op) {
  const int64_t rows = op.operand(1).size(), columns = op.operand(2).size();
  const Term matrix = with_dim_moved(x[0], axis_of(op, "dim"), 0).reshaped({rows, columns});
  const auto unit = [&](Term v) {
    return v / (v.op("square").op("sum").op("sqrt") + op.attrs.number("eps"));
  };
  Term u = x[1].reshaped({rows, 1}), v = x[2].reshaped({columns, 1});
  for (int64_t turn = 0; turn < op.attrs.integer("power_iters"); ++turn) {
    v = unit(matrix.with("matmul", {u}, {{"transpose_x", true}}));
    u = unit(matrix.with("matmul", {v}));
  }
  return x[0] / (u * matrix.with("matmul", {v})).op("sum");
}

Types infer_ctc(const Signature& op) {
  require_domain(op, 0, Domain::Float);
  require_rank(op, 0, 3);
  require_rank(op, 1, 2);
  const Shape& logits = op.operand(0).shape;
  const int64_t batch =
      merge_dims(logits[1], op.operand(1).shape[0], "the batches of the logits and the labels");
  for (const int operand : {1, 2, 3}) require_domain(op, operand, Domain::Index);
  for (const int operand : {2, 3}) require_count(op, operand, batch, "each list of lengths");
  if (bounded_integer(op, "blank", 0) >= logits[2] && logits[2] != kDynamic)
    fail("the blank is not among the {} classes", logits[2]);
  return {{op.operand(0).dtype, {batch, 1}}, {op.operand(0).dtype, logits}};
}

Rule ctc_rule(const Signature& op) {
  return op.operand(2).rank() == 1 && op.operand(3).rank() == 1 ? Rule::einsum(op, "_b_,b_,b,b->b_,_b_")
                                                                : Rule::whole(op);
}

Terms ctc_gradient(const Backward& b) {
  if (b.gradients[1]) fail("its second result has no gradient");
  const Term weights =
      b.attrs().flag("norm_by_times") ? b.dy() / b.x(2).cast(b.y().dtype()).reshaped(b.y().shape()) : b.dy();
  return {b.y(1) * weights};
}

Types infer_box_pooling(const Signature& op) {
  const Image x = image_operand(op);
  require_like_floats(op, 2);
  require_rank(op, 1, 2);
  merge_dims(op.operand(1).shape[1], 4, "the last dim of the boxes and the number of coordinates");
  if (op.has(2)) require_domain(op, 2, Domain::Index);
  if (op.has(2)) require_count(op, 2, x.batch, "boxes_num");
  Type result{op.operand(0).dtype,
              {op.operand(1).shape[0], x.channels, bounded_integer(op, "pooled_height", 1),
               bounded_integer(op, "pooled_width", 1)}};
  if (!op.attrs.has("output_channels")) return {result, {DType::I64, result.shape}};
  result.shape[1] = bounded_integer(op, "output_channels", 1);
  merge_dims(x.channels, element_count(without_dim(result.shape, 0)),
             "the channels of x and those that the bins need");
  return {result};
}

}  // namespace

void declare_rarer_layers_ops(OpDefs& ops) {
  std::vector<AttrDef> pooling = pool_attrs();
  pooling.push_back({"norm_type", AttrKind::Float, 2.0});
  ops.push_back({
      .name = "lp_pool2d",
      .summary =
          "The root of the sum of each window's powers. It reads neither `pooling_type` nor `exclusive`.",
      .operands = {"x"},
      .attrs = pooling,
      .attr_operands = {"kernel_size"},
      .traits = kNeedsPixels,
      .infer = infer_lp_pool,
      .expand = by_wide_formula<lp_pool_of>,
      .examples = {"f32[$n, 2, 5, 6] in 1..2 {kernel_size = [2, 3], strides = [2, 2], ceil_mode = true, "
                   "norm_type = 3.0}",
                   "f32[1, $c, 4, 4] in 1..2 {kernel_size = [3, 3], paddings = [1, 1]}"},
  });
  ops.push_back({
      .name = "spectral_norm",
      .summary = "The weight over its largest singular value, as power iteration from u and v finds it, with "
                 "`dim` as its rows.",
      .operands = {"weight", "u", "v"},
      .attrs = {{"dim", AttrKind::Int, 0},
                {"power_iters", AttrKind::Int, 1},
                {"eps", AttrKind::Float, 1e-12}},
      .infer = infer_spectral_norm,
      .expand = by_formula<spectral_norm_of>,
      .examples = {"f32[$a, $b] in 1..2, f32[$a] in 1..2, f32[$b] in 1..2",
                   "f32[2, $a, 3] in 1..2, f32[$a] in 1..2, f32[6] in 1..2 {dim = 1, power_iters = 2}"},
  });
  ops.push_back({
      .name = "warpctc",
      .summary =
          "The CTC loss of each text, for logits of [steps, batch, classes], and its gradient. A text that "
          "is too long for its steps has neither. `norm_by_times` divides only what is passed back.",
      .operands = {"logits", "label", "logits_length", "labels_length"},
      .attrs = {{"blank", AttrKind::Int, 0}, {"norm_by_times", AttrKind::Bool, false}},
      .traits = kRunsOnHost,
      .infer = infer_ctc,
      .rule = ctc_rule,
      .gradient = ctc_gradient,
      .examples = {"f32[6, $b, 4], i32[$b, 3] in 1..4, i64[$b] in 5..7, i64[$b] in 1..4"},
  });
  std::vector<AttrDef> bins = {{"pooled_height", AttrKind::Int, 1},
                               {"pooled_width", AttrKind::Int, 1},
                               {"spatial_scale", AttrKind::Float, 1.0}};
  ops.push_back({
      .name = "roi_pool",
      .summary = "As `roi_align`, but the largest pixel of each bin, and its place in the plane. An empty "
                 "bin gives 0 and -1.",
      .operands = {"x", "boxes", "boxes_num?"},
      .attrs = bins,
      .traits = kNeedsPixels | kRunsOnHost,
      .infer = infer_box_pooling,
      .rule = [](const Signature& op) { return Rule::einsum(op, "_c__,__->_c__,_c__"); },
      .examples = {"f32[2, $c, 6, 5] in -2..2, f32[4, 4] in 0..9, i32[2] in 2..3 {pooled_height = 2, "
                   "pooled_width = 3, spatial_scale = 0.5}"},
  });
  bins.insert(bins.begin() + 2, {"output_channels", AttrKind::Int, 1});
  ops.push_back({
      .name = "psroi_pool",
      .summary = "The mean of each bin of each box, from a channel of that bin's own.",
      .operands = {"x", "boxes", "boxes_num?"},
      .attrs = bins,
      .traits = kNeedsPixels | kRunsOnHost,
      .infer = infer_box_pooling,
      .examples = {"f32[2, 4, 4, 5], f32[4, 4] in 0..9, i32[2] in 2..3 {pooled_height = 2, output_channels = "
                   "2, spatial_scale = 0.5}"},
  });
}

}  // namespace pirogue
