#pragma once

#include <memory>
#include <unordered_map>

#include "passes/spmd/candidates.h"
#include "passes/spmd/distribution_table.h"

namespace pirogue {

// A placement, with its distributions numbered.
struct Choice {
  Strategy strategy;
  std::vector<DistributionId> operands;  // kNoDistribution for one that is left out
  std::vector<DistributionId> results;
  AxisMask loose = 0;
  Cost cost;
};

// What completion has decided so far.
class Completion {
 public:
  explicit Completion(Module& module);

  const Module& module() const { return module_; }
  const MeshRef& world() const { return world_; }
  DistributionTable& table() { return table_; }

  // The user's sharding of `value`, or kNoDistribution.
  DistributionId annotation(ValueId value) const { return annotations_[value]; }
  const Sharding* hint(ValueId value) const { return hints_[value] ? &*hints_[value] : nullptr; }
  bool is_weight(ValueId value) const { return stored_[value]; }
  // Whole on every rank: where an unannotated input starts, since any part of it is then free.
  DistributionId everywhere(ValueId value);
  DistributionId without_partial(DistributionId distribution);
  Choice numbered(Placement placement, AxisMask loose = 0);

  std::vector<DistributionId> distributions;  // by value; kNoDistribution until decided
  std::unordered_map<const Op*, Choice> choices;

  // Whether to search a loop's body for several ways of carrying its values. Each try repeats those of the
  // loops inside it, so only the innermost few levels get them.
  bool may_retry(const Op& loop) const;

 private:
  const Module& module_;
  MeshRef world_;
  DistributionTable table_;
  std::vector<DistributionId> annotations_;
  std::vector<std::optional<Sharding>> hints_;
  std::vector<bool> stored_;
};

// Goes forward through a block, and decides a distribution for every value in it. It follows the few cheapest
// combinations of choices side by side, so that a choice is judged by what it costs later ops too.
// The values that the block reads from outside, and its arguments, must have their distributions.
Cost search_block(const Block& block, Completion& completion);

// The same for the body of a `while` whose values are carried in `carried`, with the cost of handing them on.
Cost search_loop_body(const Op& loop, const std::vector<DistributionId>& carried, Completion& completion);

// Goes backward, and splits each value further where all its readers need just a part and no byte is added.
void narrow(const Block& body, Completion& completion);

// The distributions in which an op with regions, or a `yield` in one, needs its operands.
std::vector<DistributionId> control_flow_needs(const Op& op, const Op& parent, Completion& completion);

}  // namespace pirogue
