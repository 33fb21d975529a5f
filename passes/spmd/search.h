#pragma once

#include <memory>
#include <unordered_map>

#include "passes/spmd/candidates.h"
#include "passes/spmd/layout_table.h"

namespace pirogue {

// A placement, with its layouts numbered.
struct Choice {
  Strategy strategy;
  std::vector<LayoutId> operands;  // kNoLayout for one that is left out
  std::vector<LayoutId> results;
  AxisMask loose = 0;
  Cost cost;
};

// What completion has decided so far.
class ShardingPlan {
 public:
  explicit ShardingPlan(Module& module);

  const Module& module() const { return module_; }
  const MeshRef& world() const { return world_; }
  LayoutTable& table() { return table_; }

  // The user's sharding of `value`, or kNoLayout.
  LayoutId annotation(ValueId value) const { return annotations_[value]; }
  const Sharding* wish(ValueId value) const { return wishes_[value] ? &*wishes_[value] : nullptr; }
  // Whole on every rank: where an unannotated input starts, since any part of it is then free.
  LayoutId everywhere(ValueId value);
  LayoutId without_partial(LayoutId layout);
  Choice numbered(Placement placement, AxisMask loose = 0);

  std::vector<LayoutId> layouts;  // by value; kNoLayout until decided
  std::unordered_map<const Op*, Choice> choices;

  // Whether to search a loop's body for several ways of carrying its values. Each try repeats those of the
  // loops inside it, so only the innermost few levels get them.
  bool may_retry(const Op& loop) const;

 private:
  const Module& module_;
  MeshRef world_;
  LayoutTable table_;
  std::vector<LayoutId> annotations_;
  std::vector<std::optional<Sharding>> wishes_;
};

// Goes forward through a block, and decides a layout for every value in it. It follows the few cheapest
// combinations of choices side by side, so that a choice is judged by what it costs later ops too.
// The values that the block reads from outside, and its arguments, must have their layouts.
Cost search_block(const Block& block, ShardingPlan& plan);

// The same for the body of a `while` whose values are carried in `carried`, with the cost of handing them on.
Cost search_loop_body(const Op& loop, const std::vector<LayoutId>& carried, ShardingPlan& plan);

// Goes backward, and splits each value further where all its readers need just a part and no byte is added.
void narrow(const Block& body, ShardingPlan& plan);

// The layouts in which an op with regions, or a `yield` in one, needs its operands.
std::vector<LayoutId> control_flow_needs(const Op& op, const Op& parent, ShardingPlan& plan);

}  // namespace pirogue
