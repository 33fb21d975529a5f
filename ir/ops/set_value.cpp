// Assignment to a slice.

#include "ir/gradients/gradients.h"
#include "ir/host_tensor.h"
#include "ir/ops/numbers.h"
#include "ir/ops/run_time_slice.h"
#include "ir/ops/selection.h"
#include "ir/ops/support.h"
#include "ir/sharding/distribution.h"

namespace pirogue {
namespace {

// The dims of the slice as the values see it: a dim of x, or -1 for one that `none_axes` inserts.
std::vector<int> slice_dims(const Signature& op) {
  const int rank = op.operand(0).rank();
  const std::vector<int> dropped = distinct_axes(op.attrs.ints("decrease_axes"), rank);
  const Ints& inserted = op.attrs.ints("none_axes");
  std::vector<int> dims;
  size_t next = 0;
  for (int dim = 0; dim < rank; ++dim) {
    for (; next < inserted.size() && inserted[next] <= dim; ++next) dims.push_back(-1);
    if (std::count(dropped.begin(), dropped.end(), dim) == 0) dims.push_back(dim);
  }
  dims.insert(dims.end(), inserted.size() - next, -1);
  return dims;
}

Assignment assignment_with(const Signature& op, const Shape& values) {
  Assignment assignment{sliced_runs(op, "steps", op.attrs.ints("decrease_axes")),
                        std::vector<int>(op.operand(0).rank(), -1)};
  const std::vector<int> dims = slice_dims(op);
  Shape slice;
  for (const int dim : dims) slice.push_back(dim < 0 ? 1 : assignment.runs[dim].count);
  for (size_t back = 1; back <= values.size(); ++back) {
    const int64_t size = values[values.size() - back];
    const bool inside = back <= dims.size();
    if (size == 1) continue;
    if (!compatible(size, inside ? slice[dims.size() - back] : 1))
      fail("values of shape {} do not broadcast to the slice {}", shape_string(values), shape_string(slice));
    if (inside && dims[dims.size() - back] >= 0)
      assignment.value_dim[dims[dims.size() - back]] = static_cast<int>(values.size() - back);
  }
  return assignment;
}

Types infer_set_value_with_tensor(const Signature& op) {
  require_dense(op);
  require_same_dtype(op, 0, 1);
  assignment_of(op);
  return {op.operand(0)};
}

Types infer_set_value(const Signature& op) {
  require_dense(op);
  const Ints& shape = op.attrs.ints("shape");
  require_filled(op.attrs.at("values"), shape, op.operand(0).dtype);
  assignment_with(op, shape);
  return {op.operand(0)};
}

Values expand_set_value(Emitter& emitter, const Signature& op, const Values& operands) {
  const Tensor values = listed_tensor(op.attrs.at("values"), op.attrs.ints("shape"), op.result().dtype);
  Attrs attrs = op.attrs;
  attrs.erase("shape");
  attrs.erase("values");
  return {emitter.emit("set_value_with_tensor", {operands[0], emitter.constant(values)}, attrs)};
}

void localize_assignment(const std::vector<Run>& runs, const std::vector<int>& axes, LocalOp& local) {
  Ints starts;
  Ints ends;
  Ints steps;
  for (const int dim : axes) {
    const Run& run = runs[dim];
    const Range held = local.results[0][dim];
    const Range places = overlap(run, held);
    if (places.size() == 0) return local.become_copy_of(0);
    const int64_t end = run.start + places.end * run.step - held.begin;
    starts.push_back(run.start + places.begin * run.step - held.begin);
    ends.push_back(end >= 0 ? end : -held.size() - 1);
    steps.push_back(run.step);
  }
  local.attrs.set("starts", starts);
  local.attrs.set("ends", ends);
  local.attrs.set("steps", steps);
}

// For a slice whose bounds come at run time.
Rule unknown_slice_rule(const Signature& op) {
  if (op.is_runtime("none_axes")) return Rule::whole(op);
  Rule rule = rule_apart_from(op, distinct_axes(op.attrs.ints("axes"), op.result().rank()));
  const Assignment assignment = op.has(1) ? assignment_of(op) : assignment_with(op, op.attrs.ints("shape"));
  for (int dim = 0; dim < op.result().rank(); ++dim) {
    if (assignment.value_dim[dim] < 0) continue;
    if (op.has(1)) {
      rule.operands[1][assignment.value_dim[dim]] = rule.operands[0][dim];
    } else {
      rule.factors[dim].kind = FactorKind::Whole;  // every rank has all the values that are written out
    }
  }
  if (op.has(1)) mark_as_copying(rule, {0, 1});
  let_assignment_stay_split(rule, op, assignment);
  return rule;
}

// x stays where it lies, and each rank fetches the values that land in its part.
Rule set_value_rule(const Signature& op) {
  if (!op.runtime_attrs.empty()) return unknown_slice_rule(op);
  const Assignment assignment = assignment_of(op);
  Rule rule = Rule::whole(op);
  for (int dim = 0; dim < op.result().rank(); ++dim) {
    const Run run = assignment.runs[dim];
    rule.operands[0][dim] = rule.results[0][dim] = {rule.add_factor(op.result().shape[dim])};
    if (assignment.value_dim[dim] < 0) continue;
    rule.operands[1][assignment.value_dim[dim]] = {dim};
    if (run == Run{0, op.result().shape[dim]}) continue;
    rule.factors[dim].kind = FactorKind::Windowed;
    rule.factors[dim].window = [run](int operand, Range range) {
      return operand == 0 ? Window{Run{range.begin, range.size()}}
                          : part_of({Run{0, run.count}}, overlap(run, range));
    };
  }
  rule.linear = {{0, 1}};
  rule.only_moves_data = true;
  rule.localize = [runs = assignment.runs, axes = distinct_axes(op.attrs.ints("axes"), op.result().rank())](
                      LocalOp& local) { localize_assignment(runs, axes, local); };
  return rule;
}

}  // namespace

Assignment assignment_of(const Signature& op) { return assignment_with(op, op.operand(1).shape); }

void declare_set_value_ops(OpDefs& ops) {
  const std::vector<AttrDef> slice = {{"starts", AttrKind::Ints},
                                      {"ends", AttrKind::Ints},
                                      {"steps", AttrKind::Ints},
                                      {"axes", AttrKind::Ints},
                                      {"decrease_axes", AttrKind::Ints, Ints{}},
                                      {"none_axes", AttrKind::Ints, Ints{}}};
  ops.push_back({
      .name = "set_value_with_tensor",
      .summary =
          "x after x[start:end:step] = values along each of `axes`. The values broadcast to the slice, "
          "less the dims in `decrease_axes` and with a dim of 1 before each in `none_axes`.",
      .operands = {"x", "values"},
      .attrs = slice,
      .attr_operands = {"starts", "ends", "steps"},
      .traits = kUpdatesFirstOperand | kRuleTakesRuntimeAttrs,
      .infer = infer_set_value_with_tensor,
      .rule = set_value_rule,
      .gradient = gradients::of_set_value,
      .examples =
          {"f32[$a, 9, $b], f32[$a, $b] {axes = [1], starts = [4], ends = [5], steps = [1], "
           "decrease_axes = [1]}",
           "f32[$a, $b], f32[] {axes = [0, 1], starts = [-$c, $d], ends = [9, -10], steps = [$s, -2]}",
           "i64[13, $b], i64[4, 1] {axes = [0], starts = [10], ends = [-20], steps = [-3]}",
           "f32[$a, 8], f32[1, 1, 3] {axes = [0, 1], starts = [0, 2], ends = [$e, 8], steps = [1, "
           "2], none_axes = [1]}"},
  });
  OpDef def{
      .name = "set_value",
      .summary = "`set_value_with_tensor` with `values` written out, as a tensor of `shape`.",
      .operands = {"x"},
      .attrs = slice,
      .attr_operands = {"starts", "ends", "steps"},
      .traits = kUpdatesFirstOperand | kRuleTakesRuntimeAttrs,
      .infer = infer_set_value,
      .rule = unknown_slice_rule,
      .expand = expand_set_value,
      .gradient = gradients::of_set_value,
      .examples = {"f32[$a, 2] {axes = [0], starts = [1], ends = [$e], steps = [2], shape = [2], values = "
                   "[1.5, -3.0]}"},
  };
  def.attrs.push_back({"shape", AttrKind::Ints, Ints{}});
  def.attrs.push_back({"values", AttrKind::Numbers});
  ops.push_back(def);
}

}  // namespace pirogue
