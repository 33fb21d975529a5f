#include "passes/auto/lifetimes.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace pirogue {

Lifetimes::Lifetimes(const CostModel& model) : spans_(model.module().values.size()) {
  const Module& module = model.module();
  visit(module.body, model);
  for (const Op& op : module.body.ops) {
    if (op.is(OpKind::Fetch) || op.is(OpKind::SetState)) spans_[op.operands[0]].last = steps_ - 1;
  }
  // A view keeps its operand alive, and takes no memory of its own.
  std::vector<bool> is_borrowed(module.values.size());
  for (size_t place = module.body.ops.size(); place-- > 0;) {
    const Op& op = module.body.ops[place];
    if (!op.def->has(kView) || model.is_loaded(op.results[0])) continue;
    spans_[op.operands[0]].last = std::max(spans_[op.operands[0]].last, spans_[op.results[0]].last);
    is_borrowed[op.results[0]] = true;
  }
  std::vector<bool> lies_in_state(module.values.size());
  std::map<std::string, ValueId> states;
  for (const Op& op : module.body.ops) {
    if (op.is(OpKind::State)) lies_in_state[states[op.attrs.string("name")] = op.results[0]] = true;
    for (int i = 0; op.def->has(kUpdatesFirstOperand) && i < op.def->updated_operands; ++i)
      lies_in_state[op.results[i]] = op.operands[i] != kNoValue && lies_in_state[op.operands[i]];
    // A new value that is made once the old one is dead takes its place.
    if (op.is(OpKind::SetState) &&
        spans_[states.at(op.attrs.string("name"))].last < spans_[op.operands[0]].first)
      is_borrowed[op.operands[0]] = true;
  }
  walk(module.body, [&](const Op& op) {
    for (const ValueId result : op.results) {
      const bool is_kept = model.is_loaded(result) && spans_[result].last > spans_[result].first;
      if (is_kept || op.is(OpKind::Data) || op.is(OpKind::State)) {
        spans_[result] = whole_run();
      } else if (model.is_loaded(result) || lies_in_state[result] || is_borrowed[result]) {
        spans_[result] = {};
      }
    }
  });
}

void Lifetimes::visit(const Block& block, const CostModel& model) {
  for (const Op& op : block.ops) {
    const int first = steps_by_op_[&op] = steps_++;
    for (const Block& region : op.regions) {
      for (const ValueId argument : region.arguments) spans_[argument] = {first, first};
      visit(region, model);
    }
    // What a region reads from outside must outlast all of it.
    const int last = steps_ - 1;
    for (const ValueId result : op.results) spans_[result] = {first, last};
    if (!op.results.empty() && model.is_loaded(op.results[0])) continue;
    for (const ValueId id : values_read_by(op)) {
      if (op.regions.empty() || !model.is_loaded(id)) spans_[id].last = last;
    }
  }
}

void MemoryProfile::hold(double bytes, Span span) {
  if (span.last < span.first) return;
  changes_[span.first] += bytes;
  changes_[span.last + 1] -= bytes;
}

std::vector<double> MemoryProfile::by_step() const {
  std::vector<double> bytes(changes_.size() - 1);
  std::partial_sum(changes_.begin(), changes_.end() - 1, bytes.begin());
  return bytes;
}

double MemoryProfile::peak() const {
  const std::vector<double> bytes = by_step();
  return bytes.empty() ? 0 : *std::max_element(bytes.begin(), bytes.end());
}

}  // namespace pirogue
