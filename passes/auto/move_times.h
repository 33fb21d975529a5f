#pragma once

#include <span>
#include <unordered_map>

#include "passes/auto/cost_model.h"
#include "passes/spmd/layout_table.h"

namespace pirogue {

// How long the moves take that `insert-reshard` would make for a value. It mirrors the choices of `Copies`.
class MoveTimes {
 public:
  MoveTimes(const CostModel& model, LayoutTable& table) : model_(model), table_(table) {}

  // To bring a value that lies in `from` to readers that need `needs`, in that order.
  double seconds(ValueId value, LayoutId from, std::span<const LayoutId> needs);
  bool communicates(ValueId value, LayoutId from, LayoutId to);

 private:
  struct Trip {
    Cost cost;
    std::vector<std::pair<LayoutId, MoveTime>> legs;  // where each ends
  };
  struct Copy {
    LayoutId layout;
    bool is_loaded;
  };

  uint64_t key_of(ValueId value, LayoutId from, LayoutId to);
  MoveTime leg(ValueId value, LayoutId from, LayoutId to);
  const Trip& trip(ValueId value, LayoutId from, LayoutId to);
  LayoutId without_needless_windows(ValueId value, LayoutId from, LayoutId need);
  Copy nearest_made(ValueId value, LayoutId layout);
  double travel(ValueId value, Copy from, LayoutId to);

  const CostModel& model_;
  LayoutTable& table_;
  std::unordered_map<uint64_t, MoveTime> legs_;
  std::unordered_map<uint64_t, Trip> trips_;
  std::unordered_map<LayoutId, LayoutId> plain_layouts_;
  // Of the call in progress; members only so that their memory is reused.
  std::vector<LayoutId> needs_;
  std::vector<Copy> copies_;
};

}  // namespace pirogue
