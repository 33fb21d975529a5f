#pragma once

#include <deque>
#include <map>
#include <unordered_map>

#include "ir/module.h"
#include "passes/spmd/route.h"

namespace pirogue {

using DistributionId = int;
inline constexpr DistributionId kNoDistribution = -1;

// Numbers the distributions that a pass meets and remembers the routes between them: a model's layers repeat.
class DistributionTable {
 public:
  explicit DistributionTable(const Module& module) : module_(module) {}

  DistributionId id_of(const Distribution& distribution);
  const Distribution& operator[](DistributionId id) const { return distributions_[id]; }
  const Sharding& sharding(DistributionId id) const { return distributions_[id].sharding; }

  // `from` must have no windows.
  const Route& route(ValueId value, DistributionId from, DistributionId to);
  Cost cost(ValueId value, DistributionId from, DistributionId to) {
    return from == to ? Cost{} : route(value, from, to).cost;
  }

  // The same for values whose moves cost the same.
  int type_id(ValueId value);

 private:
  const Module& module_;
  std::deque<Distribution> distributions_;
  std::map<Ints, DistributionId> ids_;
  std::map<Ints, int> type_ids_;
  std::vector<int> type_ids_by_value_;
  std::unordered_map<uint64_t, std::map<int, Route>> routes_;  // by pair of distributions, then by type
};

// A mesh of all the module's ranks, added to it if it has none.
MeshRef world_mesh(Module& module);

}  // namespace pirogue
