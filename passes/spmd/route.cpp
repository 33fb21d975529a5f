#include "passes/spmd/route.h"

#include <algorithm>

namespace pirogue {
namespace {

using Stops = std::vector<Sharding>;

Cost cost_of(const MoveBytes& bytes_of, const Sharding& from, const Distribution& to) {
  if (from == to.sharding && !to.has_windows()) return {};
  const double bytes = bytes_of(from, to);
  return bytes == 0 ? Cost{.local_moves = 1} : Cost{.bytes = bytes, .collectives = 1};
}

Cost cost_of(const MoveBytes& bytes_of, const Sharding& from, const Stops& stops, const Distribution& to) {
  Cost cost;
  const Sharding* at = &from;
  for (const Sharding& stop : stops) {
    cost += cost_of(bytes_of, *at, {stop});
    at = &stop;
  }
  return cost + cost_of(bytes_of, *at, to);
}

Axes unused_among(const Axes& axes, const Sharding& sharding) {
  Axes unused = axes;
  std::erase_if(unused, [&](int axis) { return sharding.dim_of(axis) >= 0 || sharding.is_partial(axis); });
  return unused;
}

// The stops at which each rank reduces only a share: `base`, further split by `axes` on one dim.
void add_shares(const Sharding& base, const Axes& axes, std::vector<Stops>& routes) {
  if (axes.empty()) return;
  for (size_t dim = 0; dim < base.dims.size(); ++dim) {
    Sharding share = base;
    share.dims[dim].insert(share.dims[dim].end(), axes.begin(), axes.end());
    routes.push_back({share});
  }
}

std::vector<Stops> reduction_routes(const Sharding& from, const Sharding& to, const Axes& reduced) {
  Sharding in_place = from;
  std::erase_if(in_place.partial,
                [&](int axis) { return std::binary_search(reduced.begin(), reduced.end(), axis); });
  if (in_place.partial.empty()) in_place.reduction = Reduction::Sum;
  std::vector<Stops> routes = {{in_place}};
  add_shares(in_place, reduced, routes);

  if (!same_mesh(from.mesh, to.mesh)) {
    Axes all(to.mesh->axes().size());
    for (size_t axis = 0; axis < all.size(); ++axis) all[axis] = static_cast<int>(axis);
    add_shares(to.without_partial(), unused_among(all, to), routes);
    return routes;
  }
  Sharding arrived = in_place;
  arrived.dims = to.dims;
  add_shares(arrived, unused_among(reduced, arrived), routes);
  // Take the target's splits as far as they leave the partial axes alone, and all-reduce less.
  Sharding early = from;
  for (size_t dim = 0; dim < to.dims.size(); ++dim) {
    const Axes& axes = to.dims[dim];
    early.dims[dim].assign(axes.begin(), std::find_if(axes.begin(), axes.end(),
                                                      [&](int axis) { return from.is_partial(axis); }));
  }
  arrived.dims = early.dims;
  routes.push_back({early, arrived});
  routes.push_back({early});
  return routes;
}

}  // namespace

Cost& Cost::operator+=(const Cost& other) {
  bytes += other.bytes;
  collectives += other.collectives;
  work += other.work;
  local_moves += other.local_moves;
  return *this;
}

Route cheapest_route(const Type& type, const Sharding& from, const Distribution& to) {
  return cheapest_route(type, from, to, [&](const Sharding& start, const Distribution& end) {
    return static_cast<double>(Move(type.shape, start, end).total_received_elements()) *
           static_cast<double>(byte_size(type.dtype));
  });
}

Route cheapest_route(const Type& type, const Sharding& from, const Distribution& to,
                     const MoveBytes& bytes_of) {
  Route best{{}, cost_of(bytes_of, from, to)};
  if (best.cost.bytes == 0 || from.partial.empty()) return best;
  const Move direct(type.shape, from, to);
  if (direct.reduced_axes().empty() || direct.is_all_reduce()) return best;
  for (Stops& stops : reduction_routes(from, to.sharding, direct.reduced_axes())) {
    std::erase(stops, from);
    if (!to.has_windows()) std::erase(stops, to.sharding);
    const Cost cost = cost_of(bytes_of, from, stops, to);
    if (cost < best.cost) best = {std::move(stops), cost};
  }
  return best;
}

double owed_bytes(const Type& type, const Sharding& sharding) {
  if (sharding.partial.empty()) return 0;
  const Mesh& mesh = *sharding.mesh;
  const int members = shard_count(mesh, sharding.partial);
  int replicas = mesh.size() / members;
  for (const Axes& axes : sharding.dims) replicas /= shard_count(mesh, axes);
  return static_cast<double>(type.byte_size()) * (members - 1) * replicas;
}

}  // namespace pirogue
