#pragma once

#include <span>
#include <unordered_map>

#include "passes/auto/cost_model.h"
#include "passes/spmd/distribution_table.h"

namespace pirogue {

// How long the moves take that `insert-reshard` would make for a value. It mirrors the choices of `Copies`.
class MoveTimes {
 public:
  MoveTimes(const CostModel& model, DistributionTable& table) : model_(model), table_(table) {}

  // To bring a value that lies in `from` to readers that need `needs`, in that order.
  double seconds(ValueId value, DistributionId from, std::span<const DistributionId> needs);
  bool communicates(ValueId value, DistributionId from, DistributionId to);

 private:
  struct Trip {
    Cost cost;
    std::vector<std::pair<DistributionId, MoveTime>> legs;  // where each ends
  };
  struct Copy {
    DistributionId distribution;
    bool is_loaded;
  };

  uint64_t key_of(ValueId value, DistributionId from, DistributionId to);
  MoveTime leg(ValueId value, DistributionId from, DistributionId to);
  const Trip& trip(ValueId value, DistributionId from, DistributionId to);
  DistributionId without_needless_windows(ValueId value, DistributionId from, DistributionId need);
  Copy nearest_made(ValueId value, DistributionId distribution);
  double travel(ValueId value, Copy from, DistributionId to);

  const CostModel& model_;
  DistributionTable& table_;
  std::unordered_map<uint64_t, MoveTime> legs_;
  std::unordered_map<uint64_t, Trip> trips_;
  std::unordered_map<DistributionId, DistributionId> plain_distributions_;
  // Of the call in progress; members only so that their memory is reused.
  std::vector<DistributionId> needs_;
  std::vector<Copy> copies_;
};

}  // namespace pirogue
