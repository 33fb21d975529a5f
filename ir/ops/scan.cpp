// Running sums and products.
//
// Along a split dim, each rank totals its own segment, the ranks share the totals, and each then sums onward
// from the total of the segments before its own. Many ranks do not each take all the totals: they scan them
// together, in rounds.

#include "ir/ops/scan.h"

#include <algorithm>

#include "ir/gradients/gradients.h"
#include "ir/ops/support.h"

namespace pirogue {

Range scanned_part(const Signature& op) {
  const Ints& part = op.attrs.ints("part");
  return part.empty() ? Range{0, op.attrs.ints("bounds").back()} : Range{part[0], part[1]};
}

Range scan_window(const Ints& bounds, Range part, bool reverse) {
  if (reverse) return {part.begin, *std::lower_bound(bounds.begin(), bounds.end(), part.end)};
  return {*(std::upper_bound(bounds.begin(), bounds.end(), part.begin) - 1), part.end};
}

Range segments_within(const Ints& bounds, Range part) {
  const int64_t first = std::upper_bound(bounds.begin(), bounds.end(), part.begin) - bounds.begin() - 1;
  return {first, std::max(first, std::lower_bound(bounds.begin(), bounds.end(), part.end) - bounds.begin())};
}

Range held_totals(const Signature& op) {
  const Ints& bounds = op.attrs.ints("bounds");
  if (!op.attrs.flag("scanned") || op.attrs.ints("part").empty()) return {0, std::ssize(bounds) - 1};
  return segments_within(bounds, scanned_part(op));
}

namespace {

constexpr size_t kMostSegmentsGathered = 16;

void require_numbers(const Signature& op) {
  require_dense(op);
  if (op.operand(0).dtype == DType::Bool) fail("x must hold numbers, but is {}", to_string(op.operand(0)));
}

Types infer_cumsum(const Signature& op) {
  require_numbers(op);
  const Type& x = op.operand(0);
  if (op.attrs.flag("flatten")) return {{x.dtype, {x.size()}}};
  if (!op.is_runtime("axis")) axis_of(op);
  return {x};
}

Values expand_cumsum(Emitter& emitter, const Signature& op, const Values& operands) {
  if (!op.attrs.flag("flatten")) return {};
  return {emitter.emit("cumsum", {reshape_to(emitter, operands[0], {op.operand(0).size()})},
                       {{"exclusive", op.attrs.at("exclusive")}, {"reverse", op.attrs.at("reverse")}})};
}

// For each of `totals` along `axis`, the sum of those before it, or with `reverse` after it. Each round
// doubles the distance that has been summed, and brings a rank one item.
ValueId scan_in_rounds(Emitter& emitter, ValueId totals, int axis, bool reverse) {
  const Type type = emitter.type(totals);
  const int64_t count = type.shape[axis];
  const auto shifted = [&](ValueId items, int64_t distance) {
    Shape shape(type.rank(), 1);
    shape[axis] = count;
    Tensor arrives(DType::Bool, shape);
    std::fill_n(arrives.values<bool>().begin() + (reverse ? 0 : distance), count - distance, true);
    const ValueId rolled = emitter.emit(
        "roll", {items}, {{"shifts", Ints{reverse ? -distance : distance}}, {"axis", Ints{axis}}});
    return emitter.emit("where", {emitter.constant(arrives), rolled, emitter.scalar(0, type.dtype)});
  };
  ValueId sums = shifted(totals, 1);
  for (int64_t distance = 1; distance < count - 1; distance *= 2)
    sums = emitter.emit("add", {sums, shifted(sums, distance)});
  return sums;
}

Rule cumsum_rule(const Signature& op) {
  if (op.attrs.flag("flatten")) return Rule::whole(op);
  Rule rule = Rule::elementwise(op);
  rule.linear = {{0}};
  if (op.operand(0).rank() == 0) return rule;
  const int axis = axis_of(op);
  rule.factors[axis].kind = FactorKind::Normalized;
  rule.expand_split = [axis, given = op.attrs](Emitter& emitter, const Values& operands,
                                               const std::vector<std::vector<Range>>& shards) {
    Ints bounds = {0};
    for (const Range& shard : shards[axis]) bounds.push_back(shard.end);
    Attrs attrs = {{"axis", axis}, {"bounds", bounds}};
    const DType dtype = emitter.type(operands[0]).dtype;
    const ValueId x = cast_to(emitter, operands[0], accumulator_of(dtype));
    ValueId totals = emitter.emit("sum_segments", {x}, attrs);
    if (shards[axis].size() > kMostSegmentsGathered) {
      totals = scan_in_rounds(emitter, totals, axis, given.flag("reverse"));
      attrs.set("scanned", true);
    }
    for (const char* name : {"exclusive", "reverse"}) attrs.set(name, given.at(name));
    return Values{cast_to(emitter, emitter.emit("cumsum_segments", {x, totals}, attrs), dtype)};
  };
  return rule;
}

Types infer_cumprod(const Signature& op) {
  require_numbers(op);
  axis_of(op, "dim");
  return {op.operand(0)};
}

Rule cumprod_rule(const Signature& op) {
  Rule rule = Rule::elementwise(op);
  if (op.operand(0).rank() > 0) rule.factors[axis_of(op, "dim")].kind = FactorKind::Whole;
  return rule;
}

// x's shape with one item for each segment.
Shape totals_shape(const Signature& op) {
  require_numbers(op);
  if (!op.runtime_attrs.empty()) fail("its attributes must be constant");
  const Ints& bounds = op.attrs.ints("bounds");
  if (bounds.size() < 2 || bounds[0] != 0 || !std::is_sorted(bounds.begin(), bounds.end())) {
    fail("the bounds {} must rise from 0", list_string(bounds));
  }
  Shape shape = op.operand(0).shape;
  shape[wrap_axis(op.attrs.integer("axis"), op.operand(0).rank())] = static_cast<int64_t>(bounds.size()) - 1;
  return shape;
}

Types infer_sum_segments(const Signature& op) {
  const Shape shape = totals_shape(op);
  merge_dims(op.operand(0).shape[axis_of(op)], op.attrs.ints("bounds").back(), "x's dim and the last bound");
  return {{op.operand(0).dtype, shape}};
}

Rule sum_segments_rule(const Signature& op) {
  Rule rule = Rule::elementwise(op);
  const int axis = axis_of(op);
  const Ints& bounds = op.attrs.ints("bounds");
  rule.operands[0][axis] = {axis};
  rule.factors[axis].kind = FactorKind::Windowed;
  rule.factors[axis].window = [bounds](int /*operand*/, Range range) {
    return Window{{bounds[range.begin], bounds[range.end] - bounds[range.begin]}};
  };
  rule.linear = {{0}};
  rule.localize = [axis, bounds](LocalOp& local) {
    const Range range = local.results[0][axis];
    Ints own;
    for (int64_t i = range.begin; i <= range.end; ++i) own.push_back(bounds[i] - bounds[range.begin]);
    local.attrs.set("bounds", own);
  };
  return rule;
}

Types infer_cumsum_segments(const Signature& op) {
  Shape totals = totals_shape(op);
  require_same_dtype(op, 0, 1);
  const Ints& bounds = op.attrs.ints("bounds");
  const Ints& given = op.attrs.ints("part");
  if (!given.empty() &&
      (given.size() != 2 || given[0] < 0 || given[0] > given[1] || given[1] > bounds.back())) {
    fail("the part {} does not lie within the bounds {}", list_string(given), list_string(bounds));
  }
  totals[axis_of(op)] = held_totals(op).size();
  if (!compatible(totals, op.operand(1).shape))
    fail("totals must have the shape {}, but is {}", shape_string(totals), to_string(op.operand(1)));
  const Range part = scanned_part(op);
  Shape shape = op.operand(0).shape;
  merge_dims(shape[axis_of(op)], scan_window(bounds, part, op.attrs.flag("reverse")).size(),
             "x's dim and the bounds");
  shape[axis_of(op)] = part.size();
  return {{op.operand(0).dtype, shape}};
}

Rule cumsum_segments_rule(const Signature& op) {
  if (!op.attrs.ints("part").empty()) return Rule::whole(op);
  Rule rule = Rule::elementwise(op);
  const int axis = axis_of(op);
  rule.operands[1][axis] = op.attrs.flag("scanned") ? DimFactors{axis} : DimFactors{};
  rule.factors[axis].kind = FactorKind::Windowed;
  rule.factors[axis].window = [bounds = op.attrs.ints("bounds"), reverse = op.attrs.flag("reverse")](
                                  int operand, Range range) {
    const Range read = operand == 0 ? scan_window(bounds, range, reverse) : segments_within(bounds, range);
    return Window{{read.begin, read.size()}};
  };
  rule.linear = {{0, 1}};
  rule.localize = [axis](LocalOp& local) {
    if (local.windowed)
      local.attrs.set("part", Ints{local.results[0][axis].begin, local.results[0][axis].end});
  };
  return rule;
}

}  // namespace

void declare_scan_ops(OpDefs& ops) {
  const AttrDef exclusive = {"exclusive", AttrKind::Bool, false};
  const AttrDef reverse = {"reverse", AttrKind::Bool, false};
  ops.push_back({
      .name = "cumsum",
      .summary =
          "The running sum along `axis`, or with `flatten` over all elements as one dim. An `exclusive` "
          "sum leaves each element's own term out.",
      .operands = {"x"},
      .attrs = {{"axis", AttrKind::Int, -1}, {"flatten", AttrKind::Bool, false}, exclusive, reverse},
      .attr_operands = {"axis"},
      .infer = infer_cumsum,
      .rule = cumsum_rule,
      .expand = expand_cumsum,
      .gradient = gradients::of_cumsum,
      .examples = {"f32[$a, $b]", "i64[$a, $b, $c] {axis = 1, exclusive = true, reverse = true}",
                   "i32[$a, $b] {flatten = true, exclusive = true}"},
  });
  ops.push_back({
      .name = "cumprod",
      .summary = "The running product along `dim`.",
      .operands = {"x"},
      .attrs = {{"dim", AttrKind::Int}, exclusive, reverse},
      .infer = infer_cumprod,
      .rule = cumprod_rule,
      .differentiable_form = gradients::cumprod_by_doubling,
      .examples = {"f32[$a, $b] {dim = 0}"},
  });
  ops.push_back({
      .name = "sum_segments",
      .summary =
          "The sum of each segment along `axis`, segment i running from bounds[i] up to bounds[i + 1]. "
          "The first step of a split `cumsum`. Not a Paddle op.",
      .operands = {"x"},
      .attrs = {{"axis", AttrKind::Int}, {"bounds", AttrKind::Ints}},
      .infer = infer_sum_segments,
      .rule = sum_segments_rule,
      .examples = {"f32[$a, 9, $b] {axis = 1, bounds = [0, 4, 4, 7, 9]}"},
  });
  ops.push_back({
      .name = "cumsum_segments",
      .summary =
          "The running sum within each segment, starting from the `totals` of the segments before it. "
          "If `scanned`, each item of `totals` is that start already, and only those of `part` are given. "
          "A rank gives only `part` of it. The second step of a split `cumsum`. Not a Paddle op.",
      .operands = {"x", "totals"},
      .attrs = {{"axis", AttrKind::Int},
                {"bounds", AttrKind::Ints},
                exclusive,
                reverse,
                {"part", AttrKind::Ints, Ints{}},
                {"scanned", AttrKind::Bool, false}},
      .infer = infer_cumsum_segments,
      .rule = cumsum_segments_rule,
      .examples =
          {"f32[$a, 9], f32[$a, 4] {axis = 1, bounds = [0, 4, 4, 7, 9]}",
           "i64[$a, 9], i64[$a, 6] {axis = 1, bounds = [0, 0, 4, 4, 7, 9, 9], scanned = true}",
           "i64[9, $a], i64[3, $a] {axis = 0, bounds = [0, 5, 9, 9], exclusive = true, reverse = true}"},
  });
}

}  // namespace pirogue
