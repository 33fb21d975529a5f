// Ops that count equal elements, or find the most common or the middle one.

#include "ir/ops/formula.h"

namespace pirogue {
namespace {

DType index_type_of(const Signature& op) {
  const DType dtype = op.attrs.dtype("dtype");
  if (dtype != DType::I32 && dtype != DType::I64) fail("its dtype must be i32 or i64");
  return dtype;
}

template <int kLists>
Types infer_unique(const Signature& op) {
  require_domain(op, 0, Domain::Real);
  const Ints& axis = bounded_ints(op, "axis", -kMaxRank);
  if (axis.size() > 1) fail("it takes one axis at most");
  Shape shape = axis.empty() ? Shape{kDynamic} : op.operand(0).shape;
  if (!axis.empty()) shape[wrap_axis(axis[0], op.operand(0).rank())] = kDynamic;
  Types types(1 + kLists, {index_type_of(op), {kDynamic}});
  types[0] = {op.operand(0).dtype, shape};
  return types;
}

Types infer_bincount(const Signature& op) {
  require_domain(op, 0, Domain::Index);
  require_rank(op, 0, 1);
  if (!op.is_runtime("minlength")) bounded_integer(op, "minlength", 0);
  if (!op.has(1)) return {{DType::I64, {kDynamic}}};
  require_domain(op, 1, Domain::Real);
  require_rank(op, 1, 1);
  merge_dims(op.operand(0).shape[0], op.operand(1).shape[0], "the numbers of values and of weights");
  return {{op.operand(1).dtype == DType::F32 ? DType::F32 : DType::F64, {kDynamic}}};
}

// The largest of some indices, or -1, plus one.
Term count_up_to(Term indices) { return padded(indices.cast(DType::I64), 0, 0, 1, -1).op("max") + 1; }

Term summed_by_node(Term rows, Term nodes, Term count, const std::string& reduction) {
  return rows.with(
      "send_u_recv",
      {an_integer(rows, 0).counting(rows.shape()[0]), nodes.cast(DType::I64), count.reshaped({1})},
      {{"reduce_op", reduction}});
}

Term bincount_of(const Terms& x, const Signature& op) {
  const Term weights =
      x[1] ? x[1].cast(op.result().dtype) : x[0].cast(DType::F64).op("full_like", {{"value", 1}});
  return summed_by_node(weights, x[0],
                        count_up_to(x[0]).with("maximum", {an_integer(x[0], op.attrs.integer("minlength"))}),
                        "SUM")
      .cast(op.result().dtype);
}

Types infer_segment_pool(const Signature& op) {
  require_domain(op, 0, Domain::Real);
  require_domain(op, 1, Domain::Index);
  require_rank(op, 1, 1);
  Shape shape = op.operand(0).shape;
  merge_dims(shape[wrap_axis(0, op.operand(0).rank())], op.operand(1).shape[0],
             "the numbers of rows and of ids");
  const std::string& kind = op.attrs.string("pooltype");
  if (kind != "SUM" && kind != "MEAN" && kind != "MIN" && kind != "MAX")
    fail("there is no pooltype '{}'", kind);
  shape[0] = kDynamic;
  return {{op.operand(0).dtype, shape}};
}

Term segment_pool_of(const Terms& x, const Signature& op) {
  return summed_by_node(x[0], x[1], count_up_to(x[1]), op.attrs.string("pooltype"));
}

Types infer_histogram(const Signature& op) {
  require_domain(op, 0, Domain::Real);
  if (op.has(1)) require_domain(op, 1, Domain::Real);
  if (op.has(1) && !compatible(op.operand(0).shape, op.operand(1).shape))
    fail("the weights {} do not fit {}", to_string(op.operand(1)), to_string(op.operand(0)));
  if (!(op.attrs.number("min") <= op.attrs.number("max"))) fail("min must not be above max");
  return {
      {op.has(1) || op.attrs.flag("density") ? DType::F32 : DType::I64, {bounded_integer(op, "bins", 1)}}};
}

Term histogram_of(const Terms& x, const Signature& op) {
  const int64_t bins = op.result().shape[0], count = op.operand(0).size();
  if (count == 0) return x[0].cast(op.result().dtype).zeros({bins});
  const Term values = x[0].reshaped({count}).cast(x[0].dtype() == DType::F32 ? DType::F32 : DType::F64);
  Term low = values.scalar(op.attrs.number("min")), high = values.scalar(op.attrs.number("max"));
  if (op.attrs.number("min") == op.attrs.number("max")) {
    const Term is_nan = values.op("isnan"), least = where(is_nan, values.scalar(INFINITY), values).op("min"),
               most = where(is_nan, values.scalar(-INFINITY), values).op("max"),
               margin = equal(least, most).cast(values.dtype());
    assert_all((most - least).op("isfinite"), "the range of the values is not finite");
    std::tie(low, high) = std::pair(least - margin, most + margin);
  }
  const Term inside = both(low.with("less_equal", {values}), values.with("less_equal", {high}));
  const Term scaled = (values - low) * static_cast<double>(bins) / (high - low);
  const Term places = where(both(inside, scaled.op("isfinite")), scaled)
                          .cast(DType::I64)
                          .with("minimum", {an_integer(low, bins - 1)});
  const Term sums = summed_at(
      where(inside, x[1] ? x[1].reshaped({count}).cast(DType::F64) : low.cast(DType::F64).scalar(1)), 0,
      places, bins);
  const Term area = sums.op("sum") * (high - low).cast(DType::F64) / static_cast<double>(bins);
  return (op.attrs.flag("density") ? sums / area : sums).cast(op.result().dtype);
}

Shape without_axis(const Signature& op, int axis) {
  Shape shape = op.operand(0).shape;
  if (shape[axis] == 0) fail("the dim {} of {} is empty", axis, to_string(op.operand(0)));
  shape[axis] = 1;
  return op.attrs.flag("keepdim") ? shape : without_dim(shape, axis);
}

Types infer_mode(const Signature& op) {
  require_domain(op, 0, Domain::Real);
  const Shape shape = without_axis(op, wrap_axis(op.attrs.integer("axis"), op.operand(0).rank()));
  return {{op.operand(0).dtype, shape}, {DType::I64, shape}};
}

Terms mode_of(const Terms& x, const Signature& op) {
  Terms sorted = results_of("argsort", with_dim_moved(x[0], axis_of(op), x[0].rank() - 1));
  const Term ends = sorted[0].with("searchsorted", {sorted[0]}, {{"right", true}});
  const Term first =
      (ends - sorted[0].with("searchsorted", {sorted[0]})).op("argmax", {{"axis", -1}, {"keepdims", true}});
  const auto taken = [](Term from, Term places) {
    return from.with("take_along_axis", {places}, {{"axis", -1}});
  };
  const Term last = taken(ends, first) - 1;
  return {taken(sorted[0], last).reshaped(op.result().shape),
          taken(sorted[1], last).reshaped(op.result().shape)};
}

Types infer_median(const Signature& op) {
  require_domain(op, 0, Domain::Real);
  const Ints& axis = bounded_ints(op, "axis", -kMaxRank);
  const std::string& mode = op.attrs.string("mode");
  if (mode != "avg" && mode != "min") fail("mode must be avg or min, not '{}'", mode);
  if (mode == "avg") require_float(op, 0);
  if (axis.size() > 1) fail("several axes are unsupported");
  const Type& x = op.operand(0);
  if (x.size() == 0) fail("{} is empty", to_string(x));
  const Shape shape = axis.empty() || x.rank() == 0 ? Shape(op.attrs.flag("keepdim") ? x.rank() : 0, 1)
                                                    : without_axis(op, wrap_axis(axis[0], x.rank()));
  return {{x.dtype, shape}, {DType::I64, shape}};
}

Terms median_of(const Terms& x, const Signature& op) {
  const Ints& axis = op.attrs.ints("axis");
  const Term lines = axis.empty() || x[0].rank() == 0
                         ? x[0].reshaped({op.operand(0).size()})
                         : with_dim_moved(x[0], wrap_axis(axis[0], x[0].rank()), x[0].rank() - 1);
  const Terms sorted = results_of("argsort", lines);
  const int64_t size = lines.shape().back();
  const auto at = [&](Term all, int64_t place) {
    return all.sliced(lines.rank() - 1, place, place + 1).reshaped(op.result().shape);
  };
  Term middle = at(sorted[0], (size - 1) / 2);
  if (op.attrs.string("mode") == "avg" && size % 2 == 0)
    middle = middle * 0.5 + at(sorted[0], size / 2) * 0.5;
  // A NaN sorts last, and wins.
  const Term last = at(sorted[0], size - 1),
             first_nan =
                 lines.op("isnan").cast(DType::I32).op("argmax", {{"axis", -1}}).reshaped(op.result().shape);
  return {where(last.op("isnan"), last, middle),
          where(last.op("isnan"), first_nan, at(sorted[1], (size - 1) / 2))};
}

Types infer_reindex_graph(const Signature& op) {
  for (const int operand : {0, 1, 2}) {
    require_domain(op, operand, Domain::Index);
    require_rank(op, operand, 1);
  }
  require_same_dtype(op, 0, 1);
  const Type edges{op.operand(0).dtype, op.operand(1).shape};
  return {edges, edges, {edges.dtype, {kDynamic}}};
}

void declare_distinct(OpDefs& ops) {
  const auto flag = [](const char* name) { return AttrDef{name, AttrKind::Bool, false}; };
  const AttrDef axis = {"axis", AttrKind::Ints, Ints{}}, dtype = {"dtype", AttrKind::DType, DType::I64};
  ops.push_back({
      .name = "unique",
      .summary = "The distinct elements, or slices along `axis`, in rising order; where each first occurs; "
                 "which of them each of x's is; and their counts. It gives all four, whatever the flags.",
      .operands = {"x"},
      .attrs = {flag("return_index"),
                flag("return_inverse"),
                flag("return_counts"),
                axis,
                dtype,
                {"is_sorted", AttrKind::Bool, true}},
      .traits = kStopsGradient,
      .infer = infer_unique<3>,
      .examples = {"i64[$a, $b] in 0..4", "i32[$a, 2] in 0..2 {axis = [0]}"},
  });
  ops.push_back({
      .name = "unique_consecutive",
      .summary = "One element or slice of each run of equal ones; the run that each of x's is in; and their "
                 "lengths.",
      .operands = {"x"},
      .attrs = {flag("return_inverse"), flag("return_counts"), axis, dtype},
      .traits = kStopsGradient,
      .infer = infer_unique<2>,
      .examples = {"i64[$a, $b] in 0..2", "i32[2, $a] in 0..2 {axis = [1]}"},
  });
  ops.push_back({
      .name = "reindex_graph",
      .summary = "Numbers the nodes x, and then their neighbours, as they first appear. Gives each edge's "
                 "source and destination by those numbers, and the nodes.",
      .operands = {"x", "neighbors", "count", "hashtable_value?", "hashtable_index?"},
      .infer = infer_reindex_graph,
      .examples = {"i64[1] in 0..9, i64[3] in 0..9, i32[1] in 3..4"},
  });
}

}  // namespace

void declare_counting_ops(OpDefs& ops) {
  declare_distinct(ops);
  ops.push_back({
      .name = "bincount",
      .summary = "How often each of 0, 1, 2 and so on occurs, or the sum of its weights.",
      .operands = {"x", "weights?"},
      .attrs = {{"minlength", AttrKind::Int, 0}},
      .attr_operands = {"minlength"},
      .infer = infer_bincount,
      .expand = by_formula<bincount_of>,
      .examples = {"i64[$n] in 0..5", "i32[$n] in 0..5, f32[$n] {minlength = 3}"},
  });
  ops.push_back({
      .name = "segment_pool",
      .summary =
          "For each id up to the largest, the SUM, MEAN, MIN or MAX of the rows that have it, or zeros.",
      .operands = {"x", "segment_ids"},
      .attrs = {{"pooltype", AttrKind::String, "SUM"}},
      .infer = infer_segment_pool,
      .expand = by_formula<segment_pool_of>,
      .examples = {"f32[$n, $a], i64[$n] in 2..3"},
  });
  ops.push_back({
      .name = "histogram",
      .summary = "The counts, or summed weights, in equal bins from `min` through `max`; if those are equal, "
                 "over x's own range.",
      .operands = {"x", "weight?"},
      .attrs = {{"bins", AttrKind::Int, 100},
                {"min", AttrKind::Float, 0.0},
                {"max", AttrKind::Float, 0.0},
                {"density", AttrKind::Bool, false}},
      .infer = infer_histogram,
      .expand = by_formula<histogram_of>,
      .examples = {"f32[$a, $b] in -2..2 {bins = 3, min = -1.03125, max = 1.53125}", "i64[$a] {bins = 4}",
                   "f32[$a] in -2..2, f32[$a] in 1..2 {bins = 2, density = true}"},
  });
  ops.push_back({
      .name = "mode",
      .summary =
          "The smallest of the most frequent elements along `axis`, and the index of its last occurrence.",
      .operands = {"x"},
      .attrs = {{"axis", AttrKind::Int, -1}, {"keepdim", AttrKind::Bool, false}},
      .infer = infer_mode,
      .expand = by_formula<mode_of>,
      .examples = {"i64[$a, 7] in 0..3", "f32[$a, $b] in -2..2 {axis = 0, keepdim = true}"},
  });
  ops.push_back({
      .name = "median",
      .summary = "The middle element along `axis`, or of all; of two, their mean or with the `mode` min the "
                 "lower. Also the lower one's index. A NaN wins.",
      .operands = {"x"},
      .attrs = {{"axis", AttrKind::Ints, Ints{}},
                {"keepdim", AttrKind::Bool, true},
                {"mode", AttrKind::String, "avg"}},
      .infer = infer_median,
      .expand = by_formula<median_of>,
      .examples = {"f32[$a, $b] in -2..2",
                   R"(f32[$a, $b] in -2..2 {axis = [0], keepdim = false, mode = "min"})"},
  });
}

}  // namespace pirogue
