#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ir/support/error.h"
#include "pirogue/mesh.h"

namespace pirogue {

struct Link {
  double bandwidth = 0;  // bytes a second, into one rank
  double latency = 0;    // seconds
  bool operator==(const Link&) const = default;
};

// The machines that a plan is for. Every rate is that of one rank while all are busy. The defaults are those
// of ranks that have a CPU core each on one host.
struct Cluster {
  double flops = 40e9;
  double memory_bandwidth = 12e9;
  double op_overhead = 0.2e-6;  // seconds
  double io_bandwidth = 12e9;   // of feeding and fetching
  int64_t memory = 0;           // bytes; 0 for no limit

  Link link{5e9, 1e-6};    // between the ranks of one host
  int ranks_per_host = 0;  // 0 if all are on one
  Link network{1.25e9, 20e-6};

  // For the mesh axis of this name, whichever hosts its ranks are on.
  struct AxisLink {
    std::string axis;
    Link link;
    Location location;
  };
  std::vector<AxisLink> axis_links;

  // By axis, the slowest link between ranks that differ only along it.
  std::vector<Link> links_of(const Mesh& mesh) const;
};

}  // namespace pirogue
