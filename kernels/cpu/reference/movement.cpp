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

}  // namespace

void add_movement_kernels(KernelLibrary& library) {
  library.add("concat", bind_concat);
  library.add("flip", bind_flip);
  library.add("roll", bind_roll);
  library.add("slice", bind_slice);
  library.add("strided_slice", bind_slice);
  library.add("transpose", bind_transpose);
}

}  // namespace pirogue::cpu
