#include "ir/ops/diagonal.h"

#include <cstring>

#include "ir/ops/support.h"
#include "kernels/cpu/box_copy.h"
#include "kernels/cpu/reference/support.h"

namespace pirogue::cpu {
namespace {

Kernel bind_fill_diagonal(const Signature& op, int /*threads*/) {
  const Type& x = op.operand(0);
  const int dim1 = axis_of(op, "dim1");
  const int dim2 = axis_of(op, "dim2");
  const Diagonal diagonal(x.shape[dim1], x.shape[dim2], op.attrs.integer("offset"));
  const Shape strides = strides_of(x.shape);
  BoxCopy::Side to{diagonal.first_row * strides[dim1] + diagonal.first_column * strides[dim2]};
  for (int dim = 0; dim < x.rank(); ++dim) {
    if (dim != dim1 && dim != dim2) to.strides.push_back(strides[dim]);
  }
  to.strides.push_back(strides[dim1] + strides[dim2]);
  Shape shape = op.operand(1).shape;
  const BoxCopy::Side from{std::max<int64_t>(op.attrs.integer("skip"), 0), strides_of(shape)};
  shape.back() = diagonal.length;
  return {
      [copy = BoxCopy(shape, from, to, byte_size(x.dtype)), bytes = x.byte_size()](const KernelArgs& args) {
        copy_first_operand(args, bytes);
        copy.run(args.operands[1], args.results[0], args.pool);
      }};
}

Kernel bind_triangle(const Signature& op, int /*threads*/) {
  const Type& x = op.operand(0);
  const AxisView view(x.shape, -2);
  const bool lower = op.def->name == "tril";
  // In row 0, the first column that tril clears or that triu keeps.
  const int64_t edge = std::clamp(op.attrs.integer("diagonal"), -view.length, view.inner) + (lower ? 1 : 0);
  return {[view, lower, edge, element = byte_size(x.dtype), bytes = x.byte_size()](const KernelArgs& args) {
    copy_first_operand(args, bytes);
    for (int64_t row = 0; row < view.outer * view.length; ++row) {
      const int64_t column = std::clamp<int64_t>(edge + row % view.length, 0, view.inner);
      const Range cleared = lower ? Range{column, view.inner} : Range{0, column};
      std::memset(args.out<std::byte>() + (row * view.inner + cleared.begin) * element, 0,
                  cleared.size() * element);
    }
  }};
}

}  // namespace

void add_diagonal_kernels(KernelLibrary& library) {
  library.add("fill_diagonal_tensor", bind_fill_diagonal);
  library.add("tril", bind_triangle);
  library.add("triu", bind_triangle);
}

}  // namespace pirogue::cpu
