#include "ir/ops/declare.h"

namespace pirogue {
namespace {

std::string operand_name(const Signature& op, int operand) {
  const Strings& names = op.def->operands;
  const std::string& name = names[std::min<size_t>(operand, names.size() - 1)];
  if (name.ends_with('*')) return fmt::format("operand {}", operand);
  return name.substr(0, name.find('?'));
}

}  // namespace

int wrap_axis(int64_t axis, int rank) {
  if (axis == kUnknown) fail("its axis must be constant");
  if (axis < -rank || axis >= rank) fail("the axis {} is out of range for {} dims", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const int64_t x = a[a.size() - back];
    const int64_t y = b[b.size() - back];
    if (x != 1 && y != 1 && !compatible(x, y)) {
      fail("the shapes {} and {} do not broadcast", shape_string(a), shape_string(b));
    }
    result[result.size() - back] = x == 1 || (x == kDynamic && y != 1) ? y : x;
  }
  return result;
}

int64_t merge_dims(int64_t a, int64_t b, std::string_view what) {
  if (!compatible(a, b)) fail("{} do not match: {} and {}", what, a, b);
  return a == kDynamic ? b : a;
}

void require_rank(const Signature& op, int operand, int rank) {
  const Type& type = op.operand(operand);
  if (type.rank() != rank)
    fail("{} must have {} dims, but is {}", operand_name(op, operand), rank, to_string(type));
}

void require_dtype(const Signature& op, int operand, std::initializer_list<DType> allowed) {
  const Type& type = op.operand(operand);
  if (std::find(allowed.begin(), allowed.end(), type.dtype) != allowed.end()) return;
  std::string names;
  for (const DType dtype : allowed)
    names += fmt::format("{}{}", names.empty() ? "" : " or ", to_string(dtype));
  fail("{} must hold {}, but is {}", operand_name(op, operand), names, to_string(type));
}

void require_float(const Signature& op, int operand) {
  require_dtype(op, operand, {DType::F32, DType::F64, DType::F16, DType::BF16});
}

void require_same_dtype(const Signature& op, int first, int second) {
  if (op.operand(first).dtype == op.operand(second).dtype) return;
  fail("{} is {} but {} is {}: their element types must be equal", operand_name(op, first),
       to_string(op.operand(first)), operand_name(op, second), to_string(op.operand(second)));
}

}  // namespace pirogue
