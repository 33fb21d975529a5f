#pragma once

#include <deque>
#include <map>
#include <unordered_map>

#include "ir/module.h"
#include "passes/spmd/route.h"

namespace pirogue {

using LayoutId = int;
inline constexpr LayoutId kNoLayout = -1;

// Numbers the layouts that a pass meets and remembers the routes between them: a model's layers repeat.
class LayoutTable {
 public:
  explicit LayoutTable(const Module& module) : module_(module) {}

  LayoutId id_of(const Layout& layout);
  const Layout& operator[](LayoutId id) const { return layouts_[id]; }
  const Sharding& sharding(LayoutId id) const { return layouts_[id].sharding; }

  // `from` must have no windows.
  const Route& route(ValueId value, LayoutId from, LayoutId to);
  Cost cost(ValueId value, LayoutId from, LayoutId to) {
    return from == to ? Cost{} : route(value, from, to).cost;
  }

  // The same for values whose moves cost the same.
  int type_id(ValueId value);

 private:
  const Module& module_;
  std::deque<Layout> layouts_;
  std::map<Ints, LayoutId> ids_;
  std::map<Ints, int> type_ids_;
  std::vector<int> type_ids_by_value_;
  std::unordered_map<uint64_t, std::map<int, Route>> routes_;  // by pair of layouts, then by type
};

// A mesh of all the module's ranks, added to it if it has none.
MeshRef world_mesh(Module& module);

}  // namespace pirogue
