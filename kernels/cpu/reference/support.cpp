#include "kernels/cpu/reference/support.h"

#include "kernels/cpu/streaming_store.h"

namespace pirogue::cpu {
namespace {

int dim_of(const Shape& shape, int64_t axis) {
  return static_cast<int>(axis < 0 ? axis + std::max<int64_t>(shape.size(), 1) : axis);
}

}  // namespace

bool has_one_dtype(const Signature& op, int count) {
  for (int i = 0; i < count; ++i) {
    if (op.has(i) && op.operand(i).dtype != op.result().dtype) return false;
  }
  return true;
}

AxisView::AxisView(const Shape& shape, int first, int end) {
  for (int dim = 0; dim < static_cast<int>(shape.size()); ++dim) {
    (dim < first ? outer : dim < end ? length : inner) *= shape[dim];
  }
}

AxisView::AxisView(const Shape& shape, int64_t axis)
    : AxisView(shape, dim_of(shape, axis), dim_of(shape, axis) + 1) {}

int64_t strided_offset(int64_t index, const Shape& shape, const Shape& strides) {
  int64_t offset = 0;
  for (size_t dim = shape.size(); dim-- > 0; index /= shape[dim]) offset += index % shape[dim] * strides[dim];
  return offset;
}

Shape broadcast_strides(const Shape& shape, const Shape& result) {
  Shape strides = strides_of(shape);
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (shape[dim] == 1) strides[dim] = 0;
  }
  strides.insert(strides.begin(), result.size() - shape.size(), 0);
  return strides;
}

void copy_first_operand(const KernelArgs& args, int64_t bytes) {
  copy_bytes(args.results[0], args.operands[0], bytes, args.pool);
}

}  // namespace pirogue::cpu
