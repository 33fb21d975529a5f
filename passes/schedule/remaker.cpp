#include "passes/schedule/remaker.h"

#include <numeric>
#include <set>

namespace pirogue {

Remaker::Remaker(Module& module, const DefUse& uses)
    : module_(module), uses_(uses), current_(module.values.size()) {
  std::iota(current_.begin(), current_.end(), 0);
}

void Remaker::drop(ValueId value) { current_[value] = kNoValue; }

void Remaker::remake(const Op& reader) {
  std::set<int> places;
  for (Values waiting = reader.inputs(); !waiting.empty();) {
    const ValueId id = waiting.back();
    waiting.pop_back();
    if (current_[id] != kNoValue || !places.insert(uses_.makers[id]).second) continue;
    const Values& reads = uses_.reads[uses_.makers[id]];
    waiting.insert(waiting.end(), reads.begin(), reads.end());
  }
  const int micro_batch = reader.results.empty() ? -1 : module_.value(reader.results[0]).micro_batch;
  for (const int place : places) {
    Op& again = ops_.emplace_back(module_.body.ops[place]);
    for_each_operand(again, [&](ValueId& id) { id = current_[id]; });
    for (ValueId& id : again.results) {
      const ValueId copy = value_like(module_, id, ".again");
      module_.value(copy).micro_batch = micro_batch;
      if (current_[id] == kNoValue) current_[id] = copy;
      first_copies_.try_emplace(id, copy);
      id = copy;
    }
  }
}

// What a region reads from outside stays the original, which is then kept.
void Remaker::append(size_t place) {
  const Op& op = module_.body.ops[place];
  remake(op);
  for_each_operand(ops_.emplace_back(op), [&](ValueId& id) { id = current_[id]; });
}

void Remaker::finish() {
  module_.body.ops = std::move(ops_);
  remove_dead_ops(module_);
  // Where only copies are left, the first takes the name.
  const DefUse uses(module_);
  for (const auto& [original, copy] : first_copies_) {
    if (uses.makers[original] == DefUse::kNoOp) module_.inherit(copy, original);
  }
}

}  // namespace pirogue
