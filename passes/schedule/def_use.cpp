#include "passes/schedule/def_use.h"

#include <algorithm>
#include <numeric>

#include "ir/op_def.h"

namespace pirogue {

DefUse::DefUse(const Module& module) : makers(module.values.size(), kNoOp), readers(module.values.size()) {
  for (const Op& op : module.body.ops) {
    const auto place = static_cast<int>(reads.size());
    for (const ValueId id : reads.emplace_back(values_read_by(op))) {
      if (readers[id].empty() || readers[id].back() != place) readers[id].push_back(place);
    }
    for (const ValueId id : op.results) makers[id] = place;
  }
}

void require_shardings(const Module& module) {
  walk(module.body, [&](const Op& op) {
    for (const ValueId id : op.results) {
      if (!module.value(id).sharding)
        fail_at(op.location, "%{} has no sharding: run complete-sharding first", module.value(id).name);
    }
  });
}

void for_each_operand(Op& op, const std::function<void(ValueId&)>& change) {
  for (ValueId& id : op.operands) {
    if (id != kNoValue) change(id);
  }
  for (AttrOperand& given : op.attr_operands) change(given.value);
}

ValueId value_like(Module& module, ValueId original, std::string_view suffix) {
  const Value& value = module.value(original);
  const ValueId id = module.add_value(value.type, value.name + std::string(suffix));
  module.value(id).sharding = value.sharding;
  module.value(id).derived = value.derived;
  return id;
}

void reorder(Module& module, const std::vector<double>& times) {
  std::vector<size_t> order(times.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t place) { return times[place]; });
  std::vector<Op> ops;
  ops.reserve(order.size());
  for (const size_t place : order) ops.push_back(std::move(module.body.ops[place]));
  module.body.ops = std::move(ops);
}

std::vector<bool> find_values_for_states(const Module& module) {
  std::vector<bool> serves_states(module.values.size()), serves_more(module.values.size());
  for (size_t place = module.body.ops.size(); place-- > 0;) {
    const Op& op = module.body.ops[place];
    const auto any_result = [&](const std::vector<bool>& flags) {
      return std::ranges::any_of(op.results, [&](ValueId id) { return flags[id]; });
    };
    const bool updates = op.is(OpKind::SetState) || any_result(serves_states);
    const bool does_more =
        op.is(OpKind::Fetch) || op.def->has(kSumsProducts) || !op.regions.empty() || any_result(serves_more);
    for (const ValueId id : values_read_by(op)) {
      serves_states[id] = serves_states[id] || updates;
      serves_more[id] = serves_more[id] || does_more;
    }
    for (const ValueId id : op.results) serves_states[id] = updates && !any_result(serves_more);
  }
  return serves_states;
}

}  // namespace pirogue
