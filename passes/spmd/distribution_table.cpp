#include "passes/spmd/distribution_table.h"

#include <algorithm>

namespace pirogue {

DistributionId DistributionTable::id_of(const Distribution& distribution) {
  const Sharding& sharding = distribution.sharding;
  const auto is_its_mesh = [&](const MeshRef& mesh) { return mesh->name() == sharding.mesh->name(); };
  Ints key = {std::find_if(module_.meshes.begin(), module_.meshes.end(), is_its_mesh) -
              module_.meshes.begin()};
  constexpr int64_t kEndOfDim = -1;
  constexpr int64_t kEndOfPartial = -2;
  for (const Axes& axes : sharding.dims) {
    key.insert(key.end(), axes.begin(), axes.end());
    key.push_back(kEndOfDim);
  }
  key.insert(key.end(), sharding.partial.begin(), sharding.partial.end());
  key.push_back(kEndOfPartial - (sharding.partial.empty() ? 0 : static_cast<int64_t>(sharding.reduction)));
  const Ints windows = distribution.encoded_windows();
  key.insert(key.end(), windows.begin(), windows.end());

  const auto [entry, is_new] =
      ids_.try_emplace(std::move(key), static_cast<DistributionId>(distributions_.size()));
  if (is_new) distributions_.push_back(distribution);
  return entry->second;
}

int DistributionTable::type_id(ValueId value) {
  if (value >= std::ssize(type_ids_by_value_)) type_ids_by_value_.resize(module_.values.size(), -1);
  int& id = type_ids_by_value_[value];
  if (id >= 0) return id;
  const Type& type = module_.type(value);
  Ints key = type.shape;
  key.push_back(type.is_static() ? static_cast<int64_t>(byte_size(type.dtype)) : 0);
  id = type_ids_.try_emplace(std::move(key), static_cast<int>(type_ids_.size())).first->second;
  return id;
}

const Route& DistributionTable::route(ValueId value, DistributionId from, DistributionId to) {
  const uint64_t pair = static_cast<uint64_t>(from) << 32 | static_cast<uint64_t>(to);
  const auto [entry, is_new] = routes_[pair].try_emplace(type_id(value));
  const Type& type = module_.type(value);
  // Every rank holds all of a value that is not static.
  if (is_new && type.is_static()) entry->second = cheapest_route(type, sharding(from), distributions_[to]);
  return entry->second;
}

MeshRef world_mesh(Module& module) {
  const int ranks = module.rank_count();
  for (const MeshRef& mesh : module.meshes) {
    if (mesh->size() == ranks) return mesh;
  }
  std::string name = "world";
  while (module.find_mesh(name)) name += '_';
  return module.add_mesh(Mesh({{"all", ranks}}, {}, name));
}

}  // namespace pirogue
