#include "passes/auto/cluster.h"

#include "ir/sharding/sharding.h"

namespace pirogue {
namespace {

bool crosses_hosts(const Mesh& mesh, size_t axis, int ranks_per_host) {
  for (int position = 0; position < mesh.size(); ++position) {
    Coordinates first = coordinates_at(mesh, position);
    first[axis] = 0;
    if (rank_at(mesh, first) / ranks_per_host != mesh.ranks()[position] / ranks_per_host) return true;
  }
  return false;
}

}  // namespace

std::vector<Link> Cluster::links_of(const Mesh& mesh) const {
  std::vector<Link> links;
  for (size_t axis = 0; axis < mesh.axes().size(); ++axis)
    links.push_back(ranks_per_host > 0 && crosses_hosts(mesh, axis, ranks_per_host) ? network : link);
  for (const AxisLink& named : axis_links) {
    if (const int axis = mesh.find_axis(named.axis); axis >= 0) links[axis] = named.link;
  }
  return links;
}

}  // namespace pirogue
