// Searches, running extremes and indexed sums that are written with other ops.

#include <bit>
#include <limits>

#include "ir/ops/formula.h"

namespace pirogue {
namespace {

Types infer_index_add(const Signature& op) {
  require_domain(op, 0, Domain::Real);
  require_domain(op, 1, Domain::Index);
  require_rank(op, 1, 1);
  require_same_dtype(op, 0, 2);
  Shape added = op.operand(0).shape;
  added[wrap_axis(op.attrs.integer("axis"), op.operand(0).rank())] = op.operand(1).shape[0];
  if (!compatible(added, op.operand(2).shape))
    fail("the values must have the shape {}, but are {}", shape_string(added), to_string(op.operand(2)));
  return {op.operand(0)};
}

Term index_add_of(const Terms& x, const Signature& op) {
  const int axis = axis_of(op);
  return with_dim_moved(
      with_dim_moved(x[0], axis, 0)
          .with("scatter_nd_add", {x[1].op("unsqueeze", {{"axis", 1}}), with_dim_moved(x[2], axis, 0)}),
      0, axis);
}

Types infer_searchsorted(const Signature& op) {
  for (const int operand : {0, 1}) require_domain(op, operand, Domain::Real);
  const Shape &sorted = op.operand(0).shape, &values = op.operand(1).shape;
  if (sorted.size() != 1 &&
      (sorted.empty() || values.empty() ||
       !compatible(Shape(sorted.begin(), sorted.end() - 1), Shape(values.begin(), values.end() - 1))))
    fail("{} and {} must differ in their last dims alone", to_string(op.operand(0)),
         to_string(op.operand(1)));
  return {{op.attrs.flag("out_int32") ? DType::I32 : DType::I64, values}};
}

// Each step settles one bit of the place.
Term searchsorted_of(const Terms& x, const Signature& op) {
  const DType common = x[0].dtype() == x[1].dtype()                       ? x[0].dtype()
                       : is_float(x[0].dtype()) || is_float(x[1].dtype()) ? DType::F64
                                                                          : DType::I64;
  const Term sorted = x[0].cast(common),
             values = (x[0].rank() == 1 ? x[1].reshaped({op.result().size()}) : x[1]).cast(common);
  const Term size = an_integer(sorted, sorted.shape().back());
  Term place = size.zeros(values.shape());
  for (uint64_t step = std::bit_floor(static_cast<uint64_t>(sorted.shape().back()));
       step > 0 && op.result().size() > 0; step /= 2) {
    const Term further = (place + an_integer(place, static_cast<int64_t>(step))).with("minimum", {size});
    const Term passed = sorted.with("take_along_axis", {further - an_integer(place, 1)}, {{"axis", -1}});
    const Term is_past = passed.with(op.attrs.flag("right") ? "less_equal" : "less_than", {values});
    place =
        where(is_float(common) ? is_past.with("logical_or", {values.op("isnan")}) : is_past, further, place);
  }
  return place.reshaped(op.result().shape).cast(op.result().dtype);
}

Types infer_kthvalue(const Signature& op) {
  require_domain(op, 0, Domain::Real);
  Shape shape = op.operand(0).shape;
  const int axis = wrap_axis(op.attrs.integer("axis"), op.operand(0).rank());
  if (bounded_integer(op, "k", 1) > shape[axis] && shape[axis] != kDynamic)
    fail("k is {}, but the dim has {} elements", op.attrs.integer("k"), shape[axis]);
  shape[axis] = 1;
  if (!op.attrs.flag("keepdim")) shape = without_dim(shape, axis);
  return {{op.operand(0).dtype, shape}, {DType::I64, shape}};
}

Terms kthvalue_of(const Terms& x, const Signature& op) {
  Emitter& emitter = x[0].emitter();
  Terms sorted = terms_of(emitter, emitter.emit_all("argsort", {x[0].id()}, {{"axis", axis_of(op)}}));
  for (Term& one : sorted)
    one =
        one.sliced(axis_of(op), op.attrs.integer("k") - 1, op.attrs.integer("k")).reshaped(op.result().shape);
  return sorted;
}

// Each element but the first `distance` becomes the one so far before it.
Term delayed(Term x, int axis, int64_t distance) {
  return of_all("concat", {x.sliced(axis, 0, distance), x.sliced(axis, 0, x.shape()[axis] - distance)},
                {{"axis", axis}});
}

Types infer_running_extreme(const Signature& op) {
  require_domain(op, 0, Domain::Real);
  const Type& x = op.operand(0);
  wrap_axis(op.attrs.integer("axis"), x.rank());
  const DType index = op.attrs.dtype("dtype");
  if (index != DType::I32 && index != DType::I64) fail("its dtype must be i32 or i64");
  return {{x.dtype, x.shape}, {index, x.shape}};
}

// Each round doubles how far back an element has looked.
template <bool kLargest>
Terms running_extreme_of(const Terms& x, const Signature& op) {
  const int axis = axis_of(op);
  Term best = x[0].op("assign"),
       places = an_integer(best, 0).counting(best.shape()[axis], axis, best.rank()).expanded(best.shape());
  for (int64_t distance = 1; distance < best.shape()[axis]; distance *= 2) {
    const Term earlier = delayed(best, axis, distance);
    Term keeps = kLargest ? earlier.with("less_equal", {best}) : best.with("less_equal", {earlier});
    if (is_float(best.dtype())) keeps = keeps.with("logical_or", {best.op("isnan")});
    std::tie(best, places) =
        std::pair(where(keeps, best, earlier), where(keeps, places, delayed(places, axis, distance)));
  }
  return {best, places.cast(op.result(1).dtype)};
}

Types infer_logcumsumexp(const Signature& op) {
  Types types = like_first_float(op);
  if (op.attrs.flag("flatten"))
    types[0].shape = {op.operand(0).is_static() ? op.operand(0).size() : kDynamic};
  if (!op.attrs.flag("flatten")) wrap_axis(op.attrs.integer("axis"), types[0].rank());
  return types;
}

Term logcumsumexp_of(const Terms& x, const Signature& op) {
  const int axis = op.attrs.flag("flatten") ? 0 : axis_of(op);
  const int64_t size = op.result().shape[axis];
  const auto in_order = [&](Term y) { return op.attrs.flag("reverse") ? y.op("flip", {{"axis", axis}}) : y; };
  Term total = in_order(x[0].op("assign").widened().reshaped(op.result().shape));
  const double lowest = total.dtype() == DType::F64 ? std::numeric_limits<double>::lowest()
                                                    : std::numeric_limits<float>::lowest();
  total = total.with("maximum", {total.scalar(lowest)});  // the gradient of -inf would be NaN
  for (int64_t distance = 1; distance < size; distance *= 2) {
    const Term pairs = of_all(
        "stack", {total.sliced(axis, 0, size - distance), total.sliced(axis, distance, size)}, {{"axis", 0}});
    total = of_all("concat", {total.sliced(axis, 0, distance), pairs.op("logsumexp", {{"axis", 0}})},
                   {{"axis", axis}});
  }
  if (op.attrs.flag("exclusive") && size > 0) {
    total = padded(total, axis, 1, 0, lowest).sliced(axis, 0, size);
  }
  return in_order(total).cast(x[0].dtype());
}

}  // namespace

void declare_ordering_ops(OpDefs& ops) {
  const AttrDef last_axis = {"axis", AttrKind::Int, -1};
  ops.push_back({
      .name = "index_add",
      .summary = "x with each slice of the values added to the slice along `axis` that `index` names.",
      .operands = {"x", "index", "values"},
      .attrs = {{"axis", AttrKind::Int, 0}},
      .infer = infer_index_add,
      .expand = by_formula<index_add_of>,
      .examples = {"f32[$v, $a], i64[$n] in 0..$v, f32[$n, $a]",
                   "f32[$a, $v, 2], i32[$n] in 0..$v, f32[$a, $n, 2] {axis = 1}"},
  });
  ops.push_back({
      .name = "searchsorted",
      .summary = "For each value, how many of the ascending last dim are less than it; with `right`, or "
                 "equal to it.",
      .operands = {"sorted", "values"},
      .attrs = {{"out_int32", AttrKind::Bool, false}, {"right", AttrKind::Bool, false}},
      .infer = infer_searchsorted,
      .expand = by_formula<searchsorted_of>,
      .examples = {"i64[$n] in 1..2, i64[$a, $b] in 0..3",
                   "i32[$a, $n] in 1..2, i32[$a, $b] in 0..3 {out_int32 = true, right = true}"},
  });
  ops.push_back({
      .name = "kthvalue",
      .summary = "The kth smallest along `axis`, from 1, and its index. Of equal ones, the first counts as "
                 "the smallest.",
      .operands = {"x"},
      .attrs = {{"k", AttrKind::Int, 1}, last_axis, {"keepdim", AttrKind::Bool, false}},
      .infer = infer_kthvalue,
      .expand = by_formula<kthvalue_of>,
      .examples = {"f32[$a, 4] {k = 2}", "f32[3, $a] {k = 3, axis = 0, keepdim = true}"},
  });
  for (const bool largest : {false, true}) {
    ops.push_back({
        .name = largest ? "cummax" : "cummin",
        .summary =
            fmt::format("The {} so far along `axis`, and the index of its last occurrence. A NaN wins.",
                        largest ? "largest" : "smallest"),
        .operands = {"x"},
        .attrs = {last_axis, {"dtype", AttrKind::DType, "i64"}},
        .infer = infer_running_extreme,
        .expand = largest ? by_formula<running_extreme_of<true>> : by_formula<running_extreme_of<false>>,
        .examples = {"f32[$a, $b]", "i64[7, $a] in 0..4 {axis = 0, dtype = \"i32\"}"},
    });
  }
  ops.push_back({
      .name = "logcumsumexp",
      .summary = "log(cumsum(exp(x))), without overflow.",
      .operands = {"x"},
      .attrs = {last_axis,
                {"flatten", AttrKind::Bool, false},
                {"exclusive", AttrKind::Bool, false},
                {"reverse", AttrKind::Bool, false}},
      .infer = infer_logcumsumexp,
      .expand = by_formula<logcumsumexp_of>,
      .examples = {"f32[$a, $b]", "f32[$a, 3] {axis = 0, reverse = true}", "f32[$a, 2] {flatten = true}"},
  });
}

}  // namespace pirogue
