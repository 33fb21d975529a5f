// Paddle's exporter threads every Python variable through the loops and branches around it, whether or not it
// has a value. Most are never needed, and their types do not agree from one path to the next.

#include "ir/importing.h"
#include "passes/legacy/legacy_op.h"

namespace pirogue {
namespace {

// Whether `op` is a loop or a branch in the form that the reader gives it: variable i is operand i + 1,
// result i, a loop's argument i, and the i-th value yielded after a loop's condition.
bool threads_variables(const Op& op) {
  const bool is_loop = op.name == "legacy.while";
  if ((!is_loop && !op.name.starts_with("legacy.conditional_block")) || op.regions.size() != 1) return false;
  const Block& region = op.regions[0];
  const size_t count = op.results.size();
  return op.operands.size() == count + 1 && region.arguments.size() == (is_loop ? count : 0) &&
         !region.ops.empty() && region.ops.back().name == "yield" &&
         region.ops.back().operands.size() == count + (is_loop ? 1 : 0);
}

class Liveness {
 public:
  explicit Liveness(const Module& module) : live_(module.values.size()), needs_(module.values.size()) {
    Values pending;
    walk(module.body, [&](const Op& op) {
      if (threads_variables(op)) {
        // Its conditions say whether, and how often, an effect inside it happens.
        if (has_effect(op)) pending.push_back(op.operands[0]);
        if (has_effect(op) && op.name == "legacy.while")
          pending.push_back(op.regions[0].ops.back().operands[0]);
        return link_variables(op);
      }
      if (op.name == "yield") return;
      const Values read = values_read_by(op);
      // Whatever an op of ours reads is needed; `fetch` is one of them.
      if (op.def != nullptr || has_effect(op)) pending.insert(pending.end(), read.begin(), read.end());
      for (const ValueId result : op.results) needs_[result] = read;
      for (const Block& region : op.regions) {
        if (region.ops.empty()) continue;
        const Values yielded = region.ops.back().inputs();
        pending.insert(pending.end(), yielded.begin(), yielded.end());
      }
    });
    while (!pending.empty()) {
      const ValueId value = pending.back();
      pending.pop_back();
      if (value == kNoValue || live_[value]) continue;
      live_[value] = true;
      pending.insert(pending.end(), needs_[value].begin(), needs_[value].end());
    }
  }

  void prune(Block& block) const {
    std::erase_if(block.ops, [&](const Op& op) {
      const auto is_live = [&](ValueId value) { return live_[value]; };
      return op.def == nullptr && !has_effect(op) &&
             std::none_of(op.results.begin(), op.results.end(), is_live);
    });
    for (Op& op : block.ops) {
      if (threads_variables(op)) prune_variables(op);
      for (Block& region : op.regions) prune(region);
    }
  }

 private:
  void link_variables(const Op& op) {
    const Block& region = op.regions[0];
    const Values& yields = region.ops.back().operands;
    for (size_t i = 0; i < op.results.size(); ++i) {
      Values& needs = needs_[op.results[i]];
      needs = {op.operands[0], op.operands[i + 1], yields[i + yields.size() - op.results.size()]};
      if (region.arguments.empty()) continue;
      needs.push_back(yields[0]);
      needs_[region.arguments[i]] = {op.results[i]};
    }
  }

  void prune_variables(Op& op) const {
    Block& region = op.regions[0];
    Values& yields = region.ops.back().operands;
    const size_t first_yield = yields.size() - op.results.size();
    for (size_t i = op.results.size(); i-- > 0;) {
      if (live_[op.results[i]]) continue;
      op.results.erase(op.results.begin() + i);
      op.operands.erase(op.operands.begin() + i + 1);
      yields.erase(yields.begin() + first_yield + i);
      if (!region.arguments.empty()) region.arguments.erase(region.arguments.begin() + i);
    }
    Strings slots(op.operands.size(), "Out");
    slots[0] = op.name == "legacy.while" ? "Condition" : "Cond";
    op.attrs.set("input_slots", std::move(slots));
    op.attrs.set("output_slots", Strings(op.results.size(), "Out"));
  }

  std::vector<bool> live_;
  std::vector<Values> needs_;  // by value, those that it keeps alive
};

}  // namespace

void remove_dead_variables(Module& module) { Liveness(module).prune(module.body); }

}  // namespace pirogue
