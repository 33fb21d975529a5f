#include "ir/ops/run_time_slice.h"

#include <algorithm>

#include "ir/ops/numbers.h"
#include "ir/ops/support.h"
#include "ir/term.h"

namespace pirogue {
namespace {

std::optional<int> sole_sliced_dim(const Signature& op) {
  for (const std::string& name : op.runtime_attrs) {
    if (name != "starts" && name != "ends") return std::nullopt;
  }
  for (const char* name : {"strides", "steps"}) {
    if (op.attrs.has(name) && op.attrs.ints(name) != Ints{1}) return std::nullopt;
  }
  for (const char* name : {"axes", "starts", "ends"}) {
    if (op.attrs.ints(name).size() != 1) return std::nullopt;
  }
  if (op.runtime_attrs.empty() || op.operand(0).size() == 0 || op.result().size() == 0) return std::nullopt;
  return wrap_axis(op.attrs.ints("axes")[0], op.operand(0).rank());
}

// The stretch that the op takes, as `sliced_runs` finds it, computed in the run.
struct Bounds {
  Bounds(Emitter& emitter, const Signature& op, const Values& operands, int dim, bool is_dropped) {
    const auto given = [&](const std::string& name) {
      if (!op.is_runtime(name)) return Term(emitter, emitter.scalar(op.attrs.ints(name)[0], DType::I64));
      const auto place = std::ranges::find(op.runtime_attrs, name) - op.runtime_attrs.begin();
      return Term(emitter, operands[op.operand_count() + place]).cast(DType::I64).reshaped({});
    };
    const Term start = given("starts"), zero = start.scalar(0);
    const Term size = start.scalar(static_cast<double>(op.operand(0).shape[dim]));
    const auto resolved = [&](Term index) {
      return (index + where(less(index, zero), size)).with("maximum", {zero}).with("minimum", {size});
    };
    Term stop = given("ends");
    if (is_dropped) stop = where(both(equal(start, start.scalar(-1)), equal(stop, zero)), size, stop);
    first = resolved(start);
    end = resolved(stop);
  }

  void require_length(int64_t length) const {
    equal(end - first, first.scalar(static_cast<double>(length)))
        .op("assert", {{"message", fmt::format("the slice must have a length of {}", length)}});
  }

  Term first;
  Term end;
};

}  // namespace

void let_slice_stay_split(Rule& rule, const Signature& op) {
  const std::optional<int> dim = sole_sliced_dim(op);
  if (!dim) return;
  const Ints& dropped = op.attrs.ints("decrease_axis");
  if (dropped.size() > 1 || (!dropped.empty() && wrap_axis(dropped[0], op.operand(0).rank()) != *dim)) return;
  rule.factors[*dim].kind = FactorKind::Normalized;
  rule.operands[0][*dim] = {*dim};
  rule.split_cost = [dim = *dim, bytes = op.result().byte_size()](const std::vector<int>& shards) {
    return SplitCost{2.0 * static_cast<double>(bytes) * (shards[dim] - 1), 1};
  };
  rule.expand_split = [op, dim = *dim, is_dropped = !dropped.empty()](
                          Emitter& emitter, const Values& operands, const auto& /*shards*/) {
    const Bounds bounds(emitter, op, operands, dim, is_dropped);
    const int64_t length = is_dropped ? 1 : op.result().shape[dim];
    bounds.require_length(length);
    const Term places = is_dropped ? bounds.first : bounds.first + bounds.first.counting(length);
    return Values{Term(emitter, operands[0]).with("gather", {places}, {{"axis", dim}}).id()};
  };
}

void let_assignment_stay_split(Rule& rule, const Signature& op, const Assignment& assignment) {
  const std::optional<int> dim = sole_sliced_dim(op);
  if (!dim) return;
  const Ints& dropped = op.attrs.ints("decrease_axes");
  if (dropped.size() > 1 || (!dropped.empty() && wrap_axis(dropped[0], op.operand(0).rank()) != *dim)) return;
  rule.factors[*dim].kind = FactorKind::Normalized;
  rule.operands[0][*dim] = rule.results[0][*dim] = {*dim};
  rule.split_cost = [](const std::vector<int>& /*shards*/) { return SplitCost{}; };
  rule.expand_split = [op, assignment, dim = *dim, is_dropped = !dropped.empty()](
                          Emitter& emitter, const Values& operands, const auto& /*shards*/) {
    const Bounds bounds(emitter, op, operands, dim, is_dropped);
    const Term x(emitter, operands[0]);
    Term values(emitter, op.has(1) ? operands[1]
                                   : emitter.constant(listed_tensor(op.attrs.at("values"),
                                                                    op.attrs.ints("shape"), x.dtype())));
    Shape aligned;
    for (const int from : assignment.value_dim) aligned.push_back(from < 0 ? 1 : values.shape()[from]);
    values = values.reshaped(aligned);
    if (!is_dropped && assignment.value_dim[dim] < 0) {
      const Term places = bounds.first.counting(x.shape()[dim], dim, x.rank());
      return Values{where(both(less(bounds.first - 1, places), less(places, bounds.end)), values, x).id()};
    }
    bounds.require_length(aligned[dim]);
    Shape update = x.shape();
    update[dim] = aligned[dim];
    return Values{x.with("write_slice", {values.expanded(update), bounds.first}, {{"axis", dim}}).id()};
  };
}

}  // namespace pirogue
