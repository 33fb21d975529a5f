// The kernels that only copy elements. They go by element size.

#include <cstring>

#include "ir/host_tensor.h"
#include "ir/ops/declare.h"
#include "ir/ops/selection.h"
#include "kernels/cpu/box_copy.h"
#include "kernels/kernel.h"

namespace pirogue::cpu {
namespace {

using Side = BoxCopy::Side;

size_t element_bytes(const Signature& op) { return byte_size(op.result().dtype); }

Kernel copy_kernel(std::vector<BoxCopy> copies) {
  return {[copies = std::move(copies)](const KernelArgs& args) {
    for (const BoxCopy& copy : copies) copy.run(args.operands[0], args.results[0], args.pool);
  }};
}

// A box in the making, with its dims so far.
struct Piece {
  Shape shape;
  Side from;
  Side to;

  void add_dim(int64_t count, int64_t from_stride, int64_t to_stride) {
    shape.push_back(count);
    from.strides.push_back(from_stride);
    to.strides.push_back(to_stride);
  }
};

Kernel copy_kernel(const Signature& op, const std::vector<Piece>& pieces) {
  std::vector<BoxCopy> copies;
  for (const Piece& piece : pieces) copies.emplace_back(piece.shape, piece.from, piece.to, element_bytes(op));
  return copy_kernel(std::move(copies));
}

// One box for each way of choosing a run in every dim.
Kernel selection_kernel(const Signature& op, const Shape& shape, const Selection& selection) {
  Shape sizes;
  for (const Window& indices : selection) sizes.push_back(size_of(indices));
  const Shape from_strides = strides_of(shape);
  const Shape to_strides = strides_of(sizes);
  std::vector<Piece> pieces(1);
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    std::vector<Piece> longer;
    int64_t place = 0;
    for (const Run& run : selection[dim]) {
      for (Piece piece : pieces) {
        piece.from.offset += run.start * from_strides[dim];
        piece.to.offset += place * to_strides[dim];
        piece.add_dim(run.count, run.step * from_strides[dim], to_strides[dim]);
        longer.push_back(std::move(piece));
      }
      place += run.count;
    }
    pieces = std::move(longer);
  }
  return copy_kernel(op, pieces);
}

Kernel bind_slice(const Signature& op, int /*threads*/) {
  return selection_kernel(op, op.operand(0).shape, slice_selection(op));
}

Kernel bind_flip(const Signature& op, int /*threads*/) {
  return selection_kernel(op, op.operand(0).shape, flip_selection(op));
}

Kernel bind_roll(const Signature& op, int /*threads*/) {
  const Type& x = op.operand(0);
  return selection_kernel(op, op.attrs.ints("axis").empty() ? Shape{x.size()} : x.shape, roll_selection(op));
}

Kernel bind_transpose(const Signature& op, int /*threads*/) {
  const Shape strides = strides_of(op.operand(0).shape);
  const Shape& shape = op.result().shape;
  Side from;
  for (const int64_t axis : op.attrs.ints("perm"))
    from.strides.push_back(strides[wrap_axis(axis, op.result().rank())]);
  return copy_kernel(op, {{shape, from, {0, strides_of(shape)}}});
}

Kernel bind_concat(const Signature& op, int /*threads*/) {
  const int axis = wrap_axis(op.attrs.integer("axis"), op.result().rank());
  Side to{0, strides_of(op.result().shape)};
  std::vector<BoxCopy> copies;
  for (const std::optional<Type>& x : op.operands) {
    copies.emplace_back(x->shape, Side{0, strides_of(x->shape)}, to, element_bytes(op));
    to.offset += x->shape[axis] * to.strides[axis];
  }
  return {[copies](const KernelArgs& args) {
    for (size_t i = 0; i < copies.size(); ++i) copies[i].run(args.operands[i], args.results[0], args.pool);
  }};
}

Kernel bind_pad(const Signature& op, int /*threads*/) {
  const Shape& shape = op.operand(0).shape;
  if (op.attrs.has("mode") && op.attrs.string("mode") != "constant")
    return selection_kernel(op, shape, pad_selection(op));
  const std::vector<Margin> margins = pad_margins(op);
  const Shape from_strides = strides_of(shape);
  const Shape to_strides = strides_of(op.result().shape);
  Piece kept;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    const int64_t cropped = std::max<int64_t>(-margins[dim].before, 0);
    const int64_t end = shape[dim] + std::min<int64_t>(margins[dim].after, 0);
    kept.from.offset += cropped * from_strides[dim];
    kept.to.offset += (margins[dim].before + cropped) * to_strides[dim];
    kept.add_dim(std::max<int64_t>(end - cropped, 0), from_strides[dim], to_strides[dim]);
  }
  const Tensor value = scalar_of(op.attrs.at("pad_value"), op.result().dtype);
  return {[value, count = op.result().size(), copy = copy_kernel(op, {kept}).run](const KernelArgs& args) {
    fill_elements(args.results[0], value.data(), value.byte_size(), count);
    copy(args);
  }};
}

// Repeats x along each dim until the result is full.
Kernel bind_repeat(const Signature& op, int /*threads*/) {
  const Shape& result = op.result().shape;
  Shape shape = op.operand(0).shape;
  shape.insert(shape.begin(), result.size() - shape.size(), 1);
  const Shape from_strides = strides_of(shape);
  const Shape to_strides = strides_of(result);
  std::vector<Piece> pieces(1);
  for (size_t dim = 0; dim < result.size(); ++dim) {
    const int64_t rest = shape[dim] == 0 ? 0 : result[dim] % shape[dim];
    const int64_t whole = shape[dim] == 0 ? 0 : result[dim] / shape[dim];
    std::vector<Piece> tails = rest > 0 ? pieces : std::vector<Piece>();
    for (Piece& piece : pieces) {
      piece.add_dim(whole, 0, shape[dim] * to_strides[dim]);
      piece.add_dim(shape[dim], from_strides[dim], to_strides[dim]);
    }
    for (Piece& tail : tails) {
      tail.to.offset += (result[dim] - rest) * to_strides[dim];
      tail.add_dim(rest, from_strides[dim], to_strides[dim]);
      pieces.push_back(std::move(tail));
    }
  }
  return copy_kernel(op, pieces);
}

std::vector<Tensor> repeat_by_counts(const Signature& op, const std::vector<Tensor>& operands) {
  const Tensor& x = operands[0];
  const int axis = wrap_axis(op.attrs.integer("axis"), op.operand(0).rank());
  const Ints counts = to_ints(operands[1]);
  Selection selection = select_all(x.shape());
  selection[axis].clear();
  for (int64_t i = 0; i < x.shape()[axis]; ++i) {
    const int64_t count = counts[counts.size() == 1 ? 0 : i];
    if (count < 0 || count > std::numeric_limits<int32_t>::max())
      fail("item {} cannot be repeated {} times", i, count);
    selection[axis].push_back({i, count, 0});
  }
  Shape shape = x.shape();
  shape[axis] = size_of(selection[axis]);
  merge_dims(shape[axis], op.result().shape[axis], "the sum of the repeats and output_size");
  Tensor result = uninitialized_tensor(x.dtype(), shape);
  const void* from = x.data();
  void* to = result.data();
  ThreadPool pool(1);
  selection_kernel(op, x.shape(), selection).run({&from, &to, nullptr, pool});
  return {result};
}

Kernel bind_set_value(const Signature& op, int /*threads*/) {
  const Assignment assignment = assignment_of(op);
  const Shape from_strides = strides_of(op.operand(1).shape);
  const Shape to_strides = strides_of(op.result().shape);
  Piece piece;
  for (size_t dim = 0; dim < to_strides.size(); ++dim) {
    const Run& run = assignment.runs[dim];
    const int value_dim = assignment.value_dim[dim];
    piece.to.offset += run.start * to_strides[dim];
    piece.add_dim(run.count, value_dim < 0 ? 0 : from_strides[value_dim], run.step * to_strides[dim]);
  }
  const BoxCopy copy(piece.shape, piece.from, piece.to, element_bytes(op));
  return {[copy, bytes = op.result().byte_size()](const KernelArgs& args) {
    if (args.results[0] != args.operands[0]) std::memcpy(args.results[0], args.operands[0], bytes);
    copy.run(args.operands[1], args.results[0], args.pool);
  }};
}

}  // namespace

void add_movement_kernels(KernelLibrary& library) {
  library.add_host("repeat_interleave_with_tensor_index", repeat_by_counts);
  library.add("expand", bind_repeat);
  library.add("tile", bind_repeat);
  library.add("pad", bind_pad);
  library.add("pad3d", bind_pad);
  library.add("set_value_with_tensor", bind_set_value);
  library.add("concat", bind_concat);
  library.add("flip", bind_flip);
  library.add("roll", bind_roll);
  library.add("slice", bind_slice);
  library.add("strided_slice", bind_slice);
  library.add("transpose", bind_transpose);
}

}  // namespace pirogue::cpu
