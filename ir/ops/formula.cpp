#include "ir/ops/formula.h"

#include <algorithm>
#include <cmath>

namespace pirogue {

void require_like_floats(const Signature& op, int count) {
  for (int operand = 0; operand < std::min(count, op.operand_count()); ++operand) {
    if (!op.has(operand)) continue;
    require_domain(op, operand, Domain::Float);
    require_same_dtype(op, 0, operand);
  }
}

Types like_first_float(const Signature& op) {
  const Shape& shape = op.operand(0).shape;
  if (!compatible(broadcast_floats(op)[0].shape, shape))
    fail("its operands do not broadcast to {}", to_string(op.operand(0)));
  return {{op.operand(0).dtype, shape}};
}

Types broadcast_floats(const Signature& op) {
  require_like_floats(op);
  Shape shape;
  for (const std::optional<Type>& operand : op.operands)
    shape = operand ? broadcast_shapes(shape, operand->shape) : shape;
  return {{op.operand(0).dtype, shape}};
}

Types float_scalar(const Signature& op) { return {{broadcast_floats(op)[0].dtype, {}}}; }

int64_t scaled_dim(int64_t a, int64_t b, int64_t c) {
  if (a == kDynamic || b == kDynamic) return kDynamic;
  if (std::fabs(static_cast<double>(a) * static_cast<double>(b)) > 0x1p48)
    fail("{} times {} is too large for a size", a, b);
  return a * b + c;
}

Shape without_dim(Shape shape, int dim) {
  shape.erase(shape.begin() + dim);
  return shape;
}

Term an_integer(Term any, int64_t value) { return {any.emitter(), any.emitter().scalar(value, DType::I64)}; }

Term integer_list(Term any, const Ints& values) {
  return {any.emitter(), any.emitter().constant(Tensor::of({std::ssize(values)}, values))};
}

Terms results_of(std::string_view name, Term x, Attrs attrs) {
  return terms_of(x.emitter(), x.emitter().emit_all(name, {x.id()}, std::move(attrs)));
}

void assert_all(Term condition, const char* message) {
  condition.emitter().emit_all("assert", {condition.op("all").id()}, {{"message", message}});
}

Term index_grid(Term any, int64_t first, int64_t outer, int64_t outer_step, int64_t inner,
                int64_t inner_step) {
  const Term start = an_integer(any, first);
  return (start + start.counting(outer, 0, 2) * an_integer(any, outer_step) +
          start.counting(inner, 1, 2) * an_integer(any, inner_step))
      .reshaped({scaled_dim(outer, inner)});
}

Term padded(Term x, int dim, int64_t before, int64_t after, double value) {
  if (before == 0 && after == 0) return x;
  Ints paddings(2 * x.shape().size());
  paddings[2 * static_cast<size_t>(dim)] = before;
  paddings[2 * dim + 1] = after;
  return x.op("pad", {{"paddings", paddings}, {"pad_value", value}});
}

Term summed_at(Term x, int dim, Term places, int64_t size) {
  Shape shape = x.shape();
  shape[dim] = size;
  return x.zeros(shape).with("index_add", {places, x}, {{"axis", dim}});
}

Term checked_within(Term indices, int64_t size) {
  return indices.op("checked_index", {{"size", size}, {"wraps", false}}).cast(indices.dtype());
}

Term with_dim_moved(Term x, int from, int to) {
  Ints order = without_dim(dims_from(0, x.rank()), from);
  order.insert(order.begin() + to, from);
  return x.transposed(order);
}

}  // namespace pirogue
