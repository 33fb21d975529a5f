// The rarer ways to pick elements or bits, and to list numbers.

#include <algorithm>

#include "ir/host_tensor.h"
#include "ir/ops/formula.h"
#include "ir/ops/limits.h"
#include "ir/ops/numbers.h"

namespace pirogue {
namespace {

Types infer_crop(const Signature& op) {
  require_dense(op);
  const Type& x = op.operand(0);
  const Ints &sizes = op.attrs.ints("shape"), &offsets = op.attrs.ints("offsets");
  if (!op.runtime_attrs.empty()) return {{x.dtype, Shape(x.rank(), kDynamic)}};
  if (std::ssize(sizes) != x.rank() || offsets.size() != sizes.size())
    fail("it needs a size and an offset for each dim of {}", to_string(x));
  Shape shape = sizes;
  for (int dim = 0; dim < x.rank(); ++dim) {
    const int64_t room = x.shape[dim] == kDynamic ? std::numeric_limits<int64_t>::max() : x.shape[dim];
    if (offsets[dim] < 0 || offsets[dim] > room || sizes[dim] < -1 || sizes[dim] > room - offsets[dim])
      fail("the part {} at {} is not within {}", list_string(sizes), list_string(offsets), to_string(x));
    if (sizes[dim] == -1) shape[dim] = scaled_dim(x.shape[dim], 1, -offsets[dim]);
  }
  return {{x.dtype, shape}};
}

Term crop_of(const Terms& x, const Signature& op) {
  Term part = x[0].op("assign");
  const Ints& offsets = op.attrs.ints("offsets");
  for (int dim = 0; dim < part.rank(); ++dim)
    part = part.sliced(dim, offsets[dim], offsets[dim] + op.result().shape[dim]);
  return part;
}

Types infer_multiplex(const Signature& op) {
  require_dense(op);
  require_domain(op, 0, Domain::Index);
  Type result{op.operand(1).dtype, op.operand(1).shape};
  for (int i = 2; i < op.operand_count(); ++i) {
    require_same_dtype(op, 1, i);
    if (!compatible(result.shape, op.operand(i).shape))
      fail("{} and {} differ", to_string(result), to_string(op.operand(i)));
  }
  merge_dims(result.shape[wrap_axis(0, result.rank())], op.operand(0).size(),
             "the numbers of rows and of indices");
  return {result};
}

Term multiplex_of(const Terms& x, const Signature& op) {
  const int64_t rows = op.result().shape[0];
  const Term sources = checked_within(x[0].reshaped({rows}), std::ssize(x) - 1).cast(DType::I64);
  return of_all("concat", Terms(x.begin() + 1, x.end()))
      .with("gather", {sources * an_integer(sources, rows) + sources.counting(rows)});
}

// The columns of a row that lie in the triangle.
Range triangle_columns(const Signature& op, int64_t row) {
  const int64_t columns = op.attrs.integer(op.def->attrs[1].name), edge = row + op.attrs.integer("offset");
  if (op.def->name == "tril_indices") return {0, std::clamp<int64_t>(edge + 1, 0, columns)};
  return {std::clamp<int64_t>(edge, 0, columns), columns};
}

Types infer_triangle_indices(const Signature& op) {
  const int64_t rows = bounded_integer(op, op.def->attrs[0].name, 0),
                columns = bounded_integer(op, op.def->attrs[1].name, 0);
  bounded_integer(op, "offset", std::numeric_limits<int32_t>::min());
  if (rows * std::max<int64_t>(columns, 1) > kLargestTable)
    fail("a matrix of more than {} elements is unsupported", kLargestTable);
  if (!is_integer(op.attrs.dtype("dtype"))) fail("its dtype must be an integer");
  require_fit(static_cast<double>(std::max(rows, columns)), op.attrs.dtype("dtype"));
  int64_t count = 0;
  for (int64_t row = 0; row < rows; ++row) count += triangle_columns(op, row).size();
  return {{op.attrs.dtype("dtype"), {2, count}}};
}

Values expand_triangle_indices(Emitter& emitter, const Signature& op, const Values& /*operands*/) {
  Ints rows, columns;
  for (int64_t row = 0; row < op.attrs.integer(op.def->attrs[0].name); ++row) {
    const Range inside = triangle_columns(op, row);
    rows.insert(rows.end(), inside.size(), row);
    for (int64_t column = inside.begin; column < inside.end; ++column) columns.push_back(column);
  }
  rows.insert(rows.end(), columns.begin(), columns.end());
  return {emitter.constant(converted(Tensor::of(op.result().shape, rows), op.result().dtype))};
}

Types infer_logspace(const Signature& op) {
  return {{op.attrs.dtype("dtype"), {op.is_runtime("num") ? kDynamic : bounded_integer(op, "num", 0)}}};
}

Values expand_logspace(Emitter& emitter, const Signature& op, const Values& /*operands*/) {
  const Term powers(emitter, emitter.emit("linspace", {},
                                          {{"start", op.attrs.at("start")},
                                           {"stop", op.attrs.at("stop")},
                                           {"number", op.attrs.at("num")},
                                           {"dtype", DType::F64}}));
  return {
      powers.scalar(op.attrs.number("base")).with("elementwise_pow", {powers}).cast(op.result().dtype).id()};
}

Types infer_closed_range(const Signature& op) {
  const DType dtype = op.attrs.dtype("dtype");
  if (!op.runtime_attrs.empty()) return {{dtype, {kDynamic}}};
  const auto number = [&](const char* name) { return to_doubles(scalar_of(op.attrs.at(name), dtype))[0]; };
  double steps = (number("end") - number("start")) / number("step");
  if (dtype == DType::F32) steps = static_cast<float>(steps);
  if (!(steps >= 0 && steps < 0x1p48)) fail("it cannot count by {}", to_string(op.attrs));
  return {{dtype, {static_cast<int64_t>(steps) + 1}}};
}

Values expand_closed_range(Emitter& emitter, const Signature& op, const Values& /*operands*/) {
  Attrs attrs = op.attrs;
  attrs.set("count", op.result().shape[0]);
  return {emitter.emit("arange", {}, attrs)};
}

Types infer_shift(const Signature& op) {
  require_domain(op, 0, Domain::Integer);
  if (op.operand(0).dtype == DType::Bool) fail("it cannot shift a bool");
  require_same_dtype(op, 0, 1);
  return {{op.operand(0).dtype, broadcast_shapes(op.operand(0).shape, op.operand(1).shape)}};
}

template <bool kLeft>
Term shift_of(const Terms& x, const Signature& op) {
  const Term value = x[0].cast(DType::I64), by = x[1].cast(DType::I64), zero = an_integer(value, 0),
             two = an_integer(value, 2);
  const Term bits = an_integer(value, 8 * static_cast<int64_t>(byte_size(x[0].dtype())));
  const Term fits = both(zero.with("less_equal", {by}), less(by, bits)), places = where(fits, by, bits - 1);
  const auto power = [&](Term exponent) { return two.with("elementwise_pow", {exponent}); };
  if (kLeft) return where(fits, value * power(places)).cast(op.result().dtype);
  // In two steps, since 2^63 is too large a divisor.
  const Term half = places.with("floor_divide", {two});
  const Term arithmetic =
      value.with("floor_divide", {power(half)}).with("floor_divide", {power(places - half)});
  if (op.attrs.flag("is_arithmetic"))
    return where(fits, arithmetic, where(less(value, zero), zero - 1)).cast(op.result().dtype);
  return where(fits, arithmetic + where(less(value, zero), power(bits - places))).cast(op.result().dtype);
}

}  // namespace

void declare_selecting_ops(OpDefs& ops) {
  const AttrDef offset = {"offset", AttrKind::Int, 0}, indices = {"dtype", AttrKind::DType, DType::I64},
                floats = {"dtype", AttrKind::DType, DType::F32};
  const auto scalar = [](const char* name) { return AttrDef{name, AttrKind::Scalar}; };
  ops.push_back({
      .name = "crop",
      .summary = "The part of that `shape` at `offsets`. A size of -1 takes the rest.",
      .operands = {"x"},
      .attrs = {{"shape", AttrKind::Ints}, {"offsets", AttrKind::Ints}},
      .attr_operands = {"shape", "offsets"},
      .infer = infer_crop,
      .expand = by_formula<crop_of>,
      .examples = {"f32[4, $a, 5] {shape = [2, -1, -1], offsets = [1, 0, 2]}"},
  });
  ops.push_back({
      .name = "multiplex",
      .summary = "Each row from the one of xs that `index` names for it.",
      .operands = {"index", "xs*"},
      .infer = infer_multiplex,
      .expand = by_formula<multiplex_of>,
      .examples = {"i32[$n, 1] in 0..2, f32[$n, $a], f32[$n, $a]"},
  });
  ops.push_back({
      .name = "tril_indices",
      .summary = "The rows, and then the columns, of the elements that `tril` keeps.",
      .attrs = {{"rows", AttrKind::Int}, {"cols", AttrKind::Int}, offset, indices},
      .infer = infer_triangle_indices,
      .expand = expand_triangle_indices,
      .examples = {"{rows = $a, cols = $b, offset = -1}", "{rows = $a, cols = $b, offset = 2}"},
  });
  ops.push_back({
      .name = "triu_indices",
      .summary = "The same for `triu`.",
      .attrs = {{"row", AttrKind::Int}, {"col", AttrKind::Int}, offset, indices},
      .infer = infer_triangle_indices,
      .expand = expand_triangle_indices,
      .examples = {"{row = $a, col = $b, offset = -1}", "{row = $a, col = $b, offset = 1}"},
  });
  ops.push_back({
      .name = "logspace",
      .summary = "`base` to `num` evenly spaced powers, from `start` through `stop`.",
      .attrs = {scalar("start"), scalar("stop"), {"num", AttrKind::Int}, scalar("base"), floats},
      .attr_operands = {"start", "stop", "num", "base"},
      .infer = infer_logspace,
      .expand = expand_logspace,
      .examples = {"{start = -1.0, stop = 2.0, num = $a, base = 2.0}"},
  });
  ops.push_back({
      .name = "range_v2",
      .summary = "As `arange`, but through `end`.",
      .attrs = {scalar("start"), scalar("end"), scalar("step"), floats},
      .attr_operands = {"start", "end", "step"},
      .infer = infer_closed_range,
      .expand = expand_closed_range,
      .examples = {"{start = -1.0, end = $a, step = 0.75}"},
  });
  for (const bool left : {false, true}) {
    ops.push_back({
        .name = left ? "bitwise_left_shift" : "bitwise_right_shift",
        .summary = left ? "x shifted left by y bits; 0 if y is negative or too large."
                        : "x shifted right by y bits, of which the new ones are the sign if `is_arithmetic`. "
                          "A y that is negative or too large shifts all out.",
        .operands = {"x", "y"},
        .attrs = {{"is_arithmetic", AttrKind::Bool, true}},
        .infer = infer_shift,
        .expand = left ? by_formula<shift_of<true>> : by_formula<shift_of<false>>,
        .examples = {"i32[$a, $b], i32[$b] in -2..35", "i8[$a], i8[$a] in -1..10 {is_arithmetic = false}",
                     "i64[$a], i64[$a] in 60..66 {is_arithmetic = false}",
                     "u8[$a] in 0..256, u8[$a] in 0..9"},
    });
  }
}

}  // namespace pirogue
