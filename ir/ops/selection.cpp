#include "ir/ops/selection.h"

#include "ir/ops/declare.h"

namespace pirogue {

Selection select_all(const Shape& shape) {
  Selection selection;
  for (const int64_t size : shape) selection.push_back({Run{0, size}});
  return selection;
}

Window part_of(const Window& indices, Range range) {
  Window part;
  int64_t place = 0;
  for (const Run& run : indices) {
    const int64_t begin = std::max<int64_t>(range.begin - place, 0);
    const int64_t count = std::min(range.end - place, run.count) - begin;
    place += run.count;
    if (count <= 0) continue;
    if (run.step == 0) {
      part.insert(part.end(), count, Run{run.start, 1});
    } else {
      part.push_back({run.start + begin * run.step, count, count == 1 ? 1 : run.step});
    }
  }
  return part;
}

Window cyclic_indices(int64_t first, int64_t count, int64_t size) {
  if (size == 1 && count > 1) return {Run{0, count, 0}};
  Window indices;
  for (int64_t done = 0; done < count; done += indices.back().count) {
    const int64_t start = ((first + done) % size + size) % size;
    indices.push_back({start, std::min(size - start, count - done)});
  }
  return indices;
}

Rule selection_rule(const Signature& op, const Selection& selection) {
  Rule rule = Rule::whole(op);
  bool any_window = false;
  for (int dim = 0; dim < op.result().rank(); ++dim) {
    const int factor = rule.add_factor(op.result().shape[dim]);
    rule.operands[0][dim] = rule.results[0][dim] = {factor};
    if (selection[dim] == Window{Run{0, op.operand(0).shape[dim]}}) continue;
    any_window = true;
    rule.factors[factor].kind = FactorKind::Windowed;
    rule.factors[factor].window = [indices = selection[dim]](int, Range range) {
      return part_of(indices, range);
    };
  }
  rule.linear = {{0}};
  rule.only_moves_data = true;
  rule.localize = [any_window](LocalOp& local) {
    if (local.windowed || !any_window) local.become_copy_of(0);
  };
  return rule;
}

Rule rule_apart_from(const Signature& op, const std::vector<int>& worked_on,
                     const std::vector<int>& dropped) {
  Rule rule = Rule::whole(op);
  for (int dim = 0, out = 0; dim < op.operand(0).rank(); ++dim) {
    const bool kept = std::count(dropped.begin(), dropped.end(), dim) == 0;
    const bool parallel = kept && std::count(worked_on.begin(), worked_on.end(), dim) == 0;
    rule.add_factor(op.operand(0).shape[dim], parallel ? FactorKind::Parallel : FactorKind::Whole);
    if (parallel) rule.operands[0][dim] = rule.results[0][out] = {dim};
    if (kept) ++out;
  }
  return rule;
}

Run python_slice(int64_t start, int64_t end, int64_t step, int64_t size) {
  const auto resolve = [&](int64_t index) {
    const int64_t lowest = step > 0 ? 0 : -1;
    return std::clamp(index < 0 ? index + size : index, lowest, size + lowest);
  };
  const int64_t first = resolve(start);
  const int64_t distance = resolve(end) - first;
  if (step > 0 ? distance <= 0 : distance >= 0) return {0, 0};
  const int64_t count = (distance + (step > 0 ? -1 : 1)) / step + 1;
  return {first, count, count == 1 ? 1 : step};
}

std::vector<int> distinct_axes(const Ints& axes, int rank) {
  std::vector<int> dims;
  for (const int64_t axis : axes) {
    const int dim = wrap_axis(axis, rank);
    if (std::find(dims.begin(), dims.end(), dim) != dims.end())
      fail("the axes {} name dim {} twice", list_string(axes), dim);
    dims.push_back(dim);
  }
  return dims;
}

void require_length(const Signature& op, std::string_view name, size_t length) {
  const Ints& list = op.attrs.ints(name);
  if (!op.is_runtime(name) && list.size() != length)
    fail("{} must have {} items, but is {}", name, length, list_string(list));
}

std::vector<Run> sliced_runs(const Signature& op, std::string_view steps, const Ints& dropped) {
  const Type& x = op.operand(0);
  if (op.is_runtime("axes")) fail("its axes must be constant");
  const std::vector<int> axes = distinct_axes(op.attrs.ints("axes"), x.rank());
  const std::vector<int> dropped_dims = distinct_axes(dropped, x.rank());
  require_length(op, "starts", axes.size());
  require_length(op, "ends", axes.size());
  if (!steps.empty()) require_length(op, steps, axes.size());
  const bool known = !op.is_runtime("starts") && !op.is_runtime("ends") && !op.is_runtime(steps);

  std::vector<Run> runs;
  for (const int64_t size : x.shape) runs.push_back({0, size});
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t size = x.shape[axes[i]];
    const int64_t step = steps.empty() || op.is_runtime(steps) ? 1 : op.attrs.ints(steps)[i];
    if (step == 0) fail("{} must not hold 0, but is {}", steps, list_string(op.attrs.ints(steps)));
    runs[axes[i]].count = kDynamic;
    if (!known || size == kDynamic) continue;
    const int64_t start = op.attrs.ints("starts")[i];
    const int64_t end = op.attrs.ints("ends")[i];
    // Paddle writes x[i] as x[i:i + 1], even where i turns out to be -1.
    const bool last_item = start == -1 && end == 0 && step > 0 &&
                           std::count(dropped_dims.begin(), dropped_dims.end(), axes[i]) != 0;
    runs[axes[i]] = python_slice(start, last_item ? size : end, step, size);
  }
  for (const int dim : dropped_dims) {
    if (!compatible(runs[dim].count, 1))
      fail("dim {} of {} is to be dropped, but {} items are taken", dim, to_string(x), runs[dim].count);
    runs[dim].count = 1;
  }
  return runs;
}

}  // namespace pirogue
