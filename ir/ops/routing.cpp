// The ops through which rows that data choose go only where they are needed.

#include "ir/ops/routing.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <numeric>

#include "ir/ops/support.h"
#include "ir/term.h"

namespace pirogue {
namespace {

// The host plans such an exchange in each run, and a GPU waits for that. So it must save this much on each
// rank.
constexpr double kPlanningAsBytes = 8192;

// Factor 0 is the one that the table and the rows share. The other dims of the result are parallel, but for
// those that the ids also have.
Rule routed_rule(const Signature& op, int axis, int id_dims, const Type& rows, int64_t id_bytes) {
  Rule rule = Rule::whole(op);
  rule.add_factor(op.result().shape[axis], FactorKind::Normalized);
  for (int dim = 0; dim < op.result().rank(); ++dim) {
    if (dim == axis) rule.results[0][dim] = {0};
    if (dim < axis || dim >= axis + id_dims) rule.results[0][dim] = {rule.add_factor(op.result().shape[dim])};
  }
  rule.split_cost = [bytes = static_cast<double>(rows.byte_size()),
                     id_bytes](const std::vector<int>& shards) {
    const double ranks = std::accumulate(shards.begin(), shards.end(), 1.0, std::multiplies());
    const double away = 1 - 1.0 / shards[0];
    return SplitCost{(bytes + static_cast<double>(id_bytes) * ranks) * away + kPlanningAsBytes * ranks, 2};
  };
  return rule;
}

bool is_on_a_part(const Signature& op) { return op.attrs.integer("global_size") >= 0; }

Types infer_checked(const Signature& op) {
  require_domain(op, 0, Domain::Index);
  if (!op.runtime_attrs.empty()) fail("its attributes must be constant");
  const IndexCheck check(op);
  const bool is_narrow = check.rows < 0 && check.size <= std::numeric_limits<int32_t>::max();
  return {{is_narrow ? DType::I32 : DType::I64, op.operand(0).shape}};
}

Types infer_fetch_rows(const Signature& op) {
  require_dense(op);
  require_domain(op, 1, Domain::Index);
  require_rank(op, 1, 1);
  Type result{op.operand(0).dtype, op.operand(0).shape};
  result.shape[wrap_axis(op.attrs.integer("axis"), result.rank())] = op.operand(1).shape[0];
  return {result};
}

Rule fetch_rows_rule(const Signature& op) {
  Rule rule = Rule::whole(op);
  for (int dim = 0; dim < op.result().rank(); ++dim)
    rule.operands[0][dim] = rule.results[0][dim] = {rule.add_factor(op.result().shape[dim])};
  if (op.operand(0).size() == 0 || op.result().size() == 0)
    rule.factors[axis_of(op)].kind = FactorKind::Whole;
  return rule;
}

}  // namespace

void let_rows_be_fetched(Rule& rule, const Signature& op, int table, int axis) {
  const int id_dims = op.result().rank() - op.operand(table).rank() + 1;
  if (id_dims == 0 || op.result().size() == 0 || op.operand(table).size() == 0 || is_on_a_part(op)) return;
  const int64_t count = op.operand(1 - table).size();
  Rule routed = routed_rule(op, axis, id_dims, op.result(), count * static_cast<int64_t>(sizeof(int32_t)));
  routed.operands[1 - table][0] = {0};
  for (int dim = 0; dim < op.operand(table).rank(); ++dim)
    routed.operands[table][dim] = routed.results[0][dim <= axis ? dim : dim + id_dims - 1];
  routed.expand_split = [=](Emitter& emitter, const Values& operands, const auto& /*shards*/) {
    const Term rows(emitter, operands[table]);
    Term ids(emitter, operands[1 - table]), counts;
    // An embedding's ids do not count from the end.
    const bool is_embedding = op.attrs.has("padding_idx");
    if (is_embedding && op.attrs.integer("padding_idx") != -1) {
      counts = ids.with("not_equal", {ids.scalar(static_cast<double>(op.attrs.integer("padding_idx")))});
      ids = where(counts, ids);
    }
    const Term places = ids.op("checked_index", {{"size", rows.shape()[axis]}, {"wraps", !is_embedding}});
    const Term found =
        rows.with("fetch_rows", {places.reshaped({count})}, {{"axis", axis}}).reshaped(op.result().shape);
    return Values{(counts ? where(counts.op("unsqueeze", {{"axis", -1}}), found) : found).id()};
  };
  rule.alternative = std::make_shared<Rule>(std::move(routed));
}

void let_rows_be_sent(Rule& rule, const Signature& op, Rule::SentRows operands) {
  const Type &rows = op.operand(operands.rows), &ids = op.operand(operands.ids);
  if (operands.dims < 1 || rows.size() == 0 || op.result().size() == 0 || is_on_a_part(op) ||
      ids.size() != element_count(std::span(rows.shape).first(operands.dims)))
    return;
  Rule routed = routed_rule(op, 0, 1, rows, ids.byte_size());
  if (op.def->has(kUpdatesFirstOperand)) routed.operands[0] = routed.results[0];
  routed.operands[operands.rows][0] = {0};
  std::copy(routed.results[0].begin() + 1, routed.results[0].end(),
            routed.operands[operands.rows].begin() + operands.dims);
  routed.sent_rows = operands;
  rule.alternative = std::make_shared<Rule>(std::move(routed));
}

IndexCheck::IndexCheck(const Signature& op)
    : size(op.attrs.integer("size")), rows(op.attrs.has("rows") ? op.attrs.integer("rows") : -1) {
  if (size < 0 || (op.attrs.has("rows") && rows < 0)) fail("its sizes must not be negative");
  lowest = rows < 0 && op.attrs.flag("wraps") ? -size : 0;
  highest = size - std::abs(rows);
}

void declare_routing_ops(OpDefs& ops) {
  ops.push_back({
      .name = "checked_index",
      .summary =
          "x, and an error unless each element names one of `size` items. If it `wraps`, a negative one "
          "counts from the end, and is made positive. It gives i32 if that holds them. Not a Paddle op.",
      .operands = {"x"},
      .attrs = {{"size", AttrKind::Int}, {"wraps", AttrKind::Bool, true}},
      .infer = infer_checked,
      .rule = Rule::elementwise,
      .examples = {"i64[$a, $b] in -5..5 {size = 5}", "i32[$a] in 0..$v {size = $v, wraps = false}"},
  });
  ops.push_back({
      .name = "checked_position",
      .summary =
          "x as i64, and an error unless so many `rows` from each element on fit in `size`. Not a Paddle op.",
      .operands = {"x"},
      .attrs = {{"size", AttrKind::Int}, {"rows", AttrKind::Int}},
      .infer = infer_checked,
      .rule = Rule::elementwise,
      .examples = {"i32[$a] in 0..6 {size = 8, rows = 3}"},
  });
  ops.push_back({
      .name = "fetch_rows",
      .summary = "As `gather` by a list. If x is split along `axis` then so is the result, and each rank "
                 "receives just the rows that it lacks. Made by `insert-reshard`.",
      .operands = {"x", "ids"},
      .attrs = {{"axis", AttrKind::Int, 0}},
      .traits = kRoutesRows | kExpandsLate,
      .infer = infer_fetch_rows,
      .rule = fetch_rows_rule,
      .expand = [](Emitter& emitter, const Signature& op,
                   const Values& operands) { return Values{emitter.emit("gather", operands, op.attrs)}; },
      .examples = {"f32[$v, $a], i64[$n] in 0..$v", "i64[$a, 5, $b], i32[$n] in -5..5 {axis = 1}"},
  });
  ops.push_back({
      .name = "send_rows",
      .summary =
          "x, of which a rank gets only the rows whose ids lie in its part of a table of `table_rows`. The "
          "first `dims` dims count the rows. Made by `insert-reshard`, for the op that reads it.",
      .operands = {"x", "ids"},
      .attrs = {{"table_rows", AttrKind::Int}, {"dims", AttrKind::Int}},
      .kind = OpKind::SendRows,
      .traits = kRoutesRows,
      .infer = [](const Signature& op) { return Types{op.operand(0)}; },
  });
  ops.push_back({
      .name = "exchange_rows",
      .summary = "What `fetch_rows` becomes in a rank's program, or with `table_rows` what `send_rows` does. "
                 "`shape` and `from` describe the global x, and there are `count` ids.",
      .operands = {"x?", "ids?"},
      .attrs = {{"shape", AttrKind::Ints},
                {"dtype", AttrKind::DType},
                {"from", AttrKind::Sharding},
                {"axis", AttrKind::Int},
                {"dims", AttrKind::Int},
                {"count", AttrKind::Int},
                {"table_rows", AttrKind::Int}},
      .traits = kCommunication | kRoutesRows,
  });
}

}  // namespace pirogue
