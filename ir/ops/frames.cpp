// Ops that cut signals, images and videos into pieces, or put those together.

#include "ir/ops/formula.h"

namespace pirogue {
namespace {

bool runs_along_first(const Signature& op) {
  const int64_t axis = op.attrs.integer("axis");
  if (axis != 0 && axis != -1) fail("its axis must be 0 or -1");
  return axis == 0;
}

Types infer_frame(const Signature& op) {
  require_domain(op, 0, Domain::Real);
  Shape shape = op.operand(0).shape;
  const int dim = wrap_axis(runs_along_first(op) ? 0 : -1, op.operand(0).rank());
  const int64_t length = bounded_integer(op, "frame_length", 1), hop = bounded_integer(op, "hop_length", 1);
  if (shape[dim] != kDynamic && shape[dim] < length)
    fail("a frame of {} does not fit in {}", length, to_string(op.operand(0)));
  shape[dim] = shape[dim] == kDynamic ? kDynamic : (shape[dim] - length) / hop + 1;
  shape.insert(shape.begin() + (runs_along_first(op) ? 1 : dim), length);
  return {{op.operand(0).dtype, shape}};
}

// Of each element of `framed`, in the signal.
Term places_in_signal(Term any, const Shape& framed, const Signature& op) {
  const int64_t hop = op.attrs.integer("hop_length");
  return runs_along_first(op) ? index_grid(any, 0, framed[0], hop, framed[1], 1)
                              : index_grid(any, 0, framed.rbegin()[1], 1, framed.back(), hop);
}

Term frame_of(const Terms& x, const Signature& op) {
  return x[0]
      .with("gather", {places_in_signal(x[0], op.result().shape, op)},
            {{"axis", runs_along_first(op) ? 0 : x[0].rank() - 1}})
      .reshaped(op.result().shape);
}

Types infer_overlap_add(const Signature& op) {
  require_domain(op, 0, Domain::Real);
  const Type& x = op.operand(0);
  if (x.rank() < 2) fail("it needs a dim of frames and one of their elements, not {}", to_string(x));
  const int frames = runs_along_first(op) ? 0 : x.rank() - 1,
            within = runs_along_first(op) ? 1 : x.rank() - 2;
  const int64_t hop = bounded_integer(op, "hop_length", 1);
  if (x.shape[frames] == 0) fail("it needs a frame");
  Shape shape = x.shape;
  shape[within] = shape[within] == kDynamic ? kDynamic : scaled_dim(shape[frames], hop, shape[within] - hop);
  return {{x.dtype, without_dim(shape, frames)}};
}

Term overlap_add_of(const Terms& x, const Signature& op) {
  const int dim = runs_along_first(op) ? 0 : x[0].rank() - 2;
  Shape flat = without_dim(x[0].shape(), dim);
  flat[dim] *= x[0].shape()[dim];
  return summed_at(x[0].reshaped(flat), dim, places_in_signal(x[0], x[0].shape(), op),
                   op.result().shape[dim]);
}

struct FoldedAxis {
  FoldedAxis(const Signature& op, int axis)
      : size(bounded_pair(op, "output_sizes", 1)[axis]),
        kernel(bounded_pair(op, "kernel_sizes", 1)[axis]),
        stride(bounded_pair(op, "strides", 1)[axis]),
        dilation(bounded_pair(op, "dilations", 1)[axis]) {
    const Ints& paddings = bounded_ints(op, "paddings", 0);
    if (paddings.size() != 4) fail("it needs four paddings: top, left, bottom and right");
    before = paddings[axis];
    whole = size + before + paddings[axis + 2];
    if (whole < scaled_dim(kernel - 1, dilation, 1)) fail("its window does not fit in a size of {}", size);
    windows = (whole - (kernel - 1) * dilation - 1) / stride + 1;
  }

  int64_t size, kernel, stride, dilation, before, whole, windows;
};

Types infer_fold(const Signature& op) {
  require_like_floats(op);
  require_rank(op, 0, 3);
  const Shape& x = op.operand(0).shape;
  const FoldedAxis down(op, 0), across(op, 1);
  merge_dims(x[2], scaled_dim(down.windows, across.windows), "the numbers of columns and of windows");
  const int64_t taps = scaled_dim(down.kernel, across.kernel);
  if (x[1] != kDynamic && x[1] % taps != 0) fail("{} rows are not whole windows of {}", x[1], taps);
  return {{op.operand(0).dtype, {x[0], x[1] == kDynamic ? kDynamic : x[1] / taps, down.size, across.size}}};
}

Term fold_of(const Terms& x, const Signature& op) {
  const FoldedAxis down(op, 0), across(op, 1);
  const int64_t batch = op.result().shape[0], channels = op.result().shape[1];
  Term y =
      with_dim_moved(
          x[0].reshaped({batch, channels, down.kernel, across.kernel, down.windows, across.windows}), 4, 3)
          .reshaped({batch, channels, down.kernel * down.windows, across.kernel * across.windows});
  for (const auto& [dim, axis] : {std::pair(2, down), std::pair(3, across)})
    y = summed_at(y, dim, index_grid(y, 0, axis.kernel, axis.dilation, axis.windows, axis.stride), axis.whole)
            .sliced(dim, axis.before, axis.before + axis.size);
  return y;
}

template <int kDims>
Types infer_unpool(const Signature& op) {
  require_like_floats(op, 1);
  require_rank(op, 0, kDims + 2);
  require_domain(op, 1, Domain::Index);
  Shape shape = op.operand(0).shape;
  const Shape sizes =
      op.is_runtime("output_size") ? Shape(kDims, kDynamic) : shape_from(op.attrs.ints("output_size"));
  if (!compatible(shape, op.operand(1).shape))
    fail("the indices {} do not fit {}", to_string(op.operand(1)), to_string(op.operand(0)));
  if (sizes.size() != kDims || !op.attrs.string("data_format").starts_with("NC"))
    fail("it needs channels first, and {} sizes for the result", kDims);
  std::copy(sizes.begin(), sizes.end(), shape.begin() + 2);
  return {{op.operand(0).dtype, shape}};
}

Term unpool_of(const Terms& x, const Signature& op) {
  const auto flat = [](Term images) { return images.op("flatten", {{"start_axis", 2}, {"stop_axis", -1}}); };
  const Term zeros = flat(x[0].zeros(op.result().shape));
  return zeros
      .with("put_along_axis", {checked_within(flat(x[1]), zeros.shape()[2]), flat(x[0])}, {{"axis", 2}})
      .reshaped(op.result().shape);
}

Types infer_temporal_shift(const Signature& op) {
  require_rank(op, 0, 4);
  const int64_t frames = op.operand(0).shape[0], each = bounded_integer(op, "seg_num", 1);
  if (frames != kDynamic && frames % each != 0) fail("{} frames are not whole clips of {}", frames, each);
  if (const double share = op.attrs.number("shift_ratio"); !(share > 0 && share < 0.5))
    fail("its shift_ratio must be between 0 and 0.5");
  return like_first_float(op);
}

// It keeps to four dims, so that the channels can stay last.
Term temporal_shift_of(const Terms& x, const Signature& op) {
  const int dim = channel_dim_of(op);
  const int64_t frames = op.attrs.integer("seg_num"), all = x[0].shape()[0], channels = x[0].shape()[dim];
  if (all == 0) return x[0].op("assign");
  const float share = static_cast<float>(channels) * static_cast<float>(op.attrs.number("shift_ratio"));
  const Ints bounds = {0, static_cast<int64_t>(share), static_cast<int64_t>(2 * share), channels};
  const auto shifted = [&](int64_t back) {
    const Term kept = x[0].op("slice", {{"axes", Ints{0, dim}},
                                        {"starts", Ints{back, bounds[back]}},
                                        {"ends", Ints{all - 1 + back, bounds[back + 1]}}});
    const Term moved = padded(kept, 0, 1 - back, back);
    if (all == frames) return moved;
    const Term places = an_integer(moved, 0).counting(all, 0, 4) + static_cast<double>(back);
    return where(places.with("remainder", {an_integer(moved, frames)}).cast(DType::Bool), moved);
  };
  return of_all("concat", {shifted(0), shifted(1), x[0].sliced(dim, bounds[2], bounds[3])}, {{"axis", dim}});
}

Types infer_affine_grid(const Signature& op) {
  require_like_floats(op);
  require_rank(op, 0, 3);
  const Shape &theta = op.operand(0).shape, sizes = shape_from(op.attrs.ints("output_shape"));
  const int64_t dims = std::ssize(sizes) - 2;
  if ((dims != 2 && dims != 3) || !compatible(theta[1], dims) || !compatible(theta[2], dims + 1))
    fail("{} does not map a grid of {}", to_string(op.operand(0)), shape_string(sizes));
  Shape shape = without_dim(sizes, 1);
  shape[0] = theta[0];
  shape.push_back(dims);
  return {{op.operand(0).dtype, shape}};
}

Term affine_grid_of(const Terms& x, const Signature& op) {
  const int rank = op.result().rank(), dims = rank - 2;
  Shape column(rank, 1);
  std::tie(column.front(), column.back()) = std::pair(x[0].shape()[0], dims);
  const Term theta = x[0].widened();
  Term grid = theta.sliced(2, dims, dims + 1).reshaped(column);
  for (int coordinate = 0; coordinate < dims; ++coordinate) {
    const auto size = static_cast<double>(op.result().shape[dims - coordinate]);
    const double end = op.attrs.flag("align_corners") ? 1 : (size - 1) / std::max(size, 1.0);
    const Term places = theta.counting(static_cast<int64_t>(size), dims - coordinate, rank) *
                            (2 * end / std::max(size - 1, 1.0)) -
                        end;
    grid = grid + places * theta.sliced(2, coordinate, coordinate + 1).reshaped(column);
  }
  return grid.cast(x[0].dtype());
}

}  // namespace

void declare_frames_ops(OpDefs& ops) {
  const AttrDef hop = {"hop_length", AttrKind::Int}, axis = {"axis", AttrKind::Int, -1},
                format = {"data_format", AttrKind::String, "NCHW"};
  ops.push_back({
      .name = "frame",
      .summary = "The stretches of a signal that begin every `hop_length`: as [..., length, frames] along "
                 "the last dim, or as [frames, length, ...] along dim 0.",
      .operands = {"x"},
      .attrs = {{"frame_length", AttrKind::Int}, hop, axis},
      .infer = infer_frame,
      .expand = by_formula<frame_of>,
      .examples = {"f32[$a, 9] {frame_length = 4, hop_length = 2}",
                   "f32[7, $a] {frame_length = 2, hop_length = 3, axis = 0}"},
  });
  ops.push_back({
      .name = "overlap_add",
      .summary = "The signal that is the sum of such frames.",
      .operands = {"x"},
      .attrs = {hop, axis},
      .infer = infer_overlap_add,
      .expand = by_formula<overlap_add_of>,
      .examples = {"f32[$a, 3, $b] {hop_length = 2}", "f32[$a, 4, $b] {hop_length = 1, axis = 0}"},
  });
  ops.push_back({
      .name = "fold",
      .summary = "The image that is the sum of the windows which `unfold` would give.",
      .operands = {"x"},
      .attrs = {{"output_sizes", AttrKind::Ints},
                {"kernel_sizes", AttrKind::Ints},
                {"strides", AttrKind::Ints, Ints{1, 1}},
                {"paddings", AttrKind::Ints, Ints{0, 0, 0, 0}},
                {"dilations", AttrKind::Ints, Ints{1, 1}}},
      .infer = infer_fold,
      .expand = by_formula<fold_of>,
      .examples = {"f32[$n, 4, 6] {output_sizes = [3, 4], kernel_sizes = [2, 2]}",
                   "f32[1, 4, 6] {output_sizes = [4, 3], kernel_sizes = [2, 1], strides = [2, 1], paddings = "
                   "[1, 0, 1, 0], dilations = [2, 1]}"},
  });
  ops.push_back({
      .name = "unpool",
      .summary = "Planes of zeros of `output_size`, with each element of x at its index. The window's "
                 "attributes change nothing.",
      .operands = {"x", "indices"},
      .attrs = {{"ksize", AttrKind::Ints, Ints{2, 2}},
                {"strides", AttrKind::Ints, Ints{2, 2}},
                {"padding", AttrKind::Ints, Ints{0, 0}},
                {"output_size", AttrKind::Ints},
                format},
      .attr_operands = {"output_size"},
      .infer = infer_unpool<2>,
      .expand = by_formula<unpool_of>,
      .examples = {"f32[$n, $c, 1, 1], i32[$n, $c, 1, 1] in 0..6 {output_size = [2, 3]}"},
  });
  ops.push_back({
      .name = "unpool3d",
      .summary = "The same, for volumes.",
      .operands = {"x", "indices"},
      .attrs = {{"ksize", AttrKind::Ints, Ints{2, 2, 2}},
                {"strides", AttrKind::Ints, Ints{2, 2, 2}},
                {"paddings", AttrKind::Ints, Ints{0, 0, 0}},
                {"output_size", AttrKind::Ints},
                {"data_format", AttrKind::String, "NCDHW"}},
      .infer = infer_unpool<3>,
      .expand = by_formula<unpool_of>,
      .examples = {"f32[$n, $c, 1, 1, 1], i32[$n, $c, 1, 1, 1] in 0..8 {output_size = [2, 2, 2]}"},
  });
  ops.push_back({
      .name = "temporal_shift",
      .summary = "In each clip of `seg_num` frames, the first `shift_ratio` of the channels come from the "
                 "frame before, and as many more from the one after.",
      .operands = {"x"},
      .attrs = {{"seg_num", AttrKind::Int}, {"shift_ratio", AttrKind::Float, 0.25}, format},
      .infer = infer_temporal_shift,
      .expand = by_formula<temporal_shift_of>,
      .examples = {"f32[6, 5, $a, 1] {seg_num = 3}",
                   "f32[2, $a, 1, 7] {seg_num = 2, shift_ratio = 0.3, data_format = \"NHWC\"}"},
  });
  ops.push_back({
      .name = "affine_grid",
      .summary = "For `grid_sample`: where each matrix of theta takes the points of an image or volume of "
                 "`output_shape`, from -1 to 1.",
      .operands = {"theta"},
      .attrs = {{"output_shape", AttrKind::Ints}, {"align_corners", AttrKind::Bool, true}},
      .attr_operands = {"output_shape"},
      .infer = infer_affine_grid,
      .expand = by_formula<affine_grid_of>,
      .examples = {"f32[$n, 2, 3] {output_shape = [$n, 1, 2, 3]}",
                   "f32[1, 3, 4] {output_shape = [1, 1, 2, $a, 2], align_corners = false}"},
  });
}

}  // namespace pirogue
