#pragma once

#include <optional>

#include "passes/auto/round.h"

namespace pirogue {

// An option for each node, and what the search expects of them.
struct Solution {
  Picks picks;
  double seconds = 0;
  double memory = 0;  // bytes on the busiest rank
};

// Finds the picks that run soonest, with or without a limit on memory. docs/auto.md explains how.
class PlanSearch {
 public:
  // `module` is specialized, has a mesh of all its ranks, and must outlive this.
  PlanSearch(const Module& module, const Cluster& cluster);

  const ChoiceGraph& graph() const { return graph_; }

  // Nothing if it finds none that fits in `limit` bytes, which may be infinite.
  std::optional<Solution> fastest_within(double limit);
  // The one that takes the least memory.
  Solution smallest();

 private:
  struct Rung {
    Solution solution;
    double price = 0;
    std::vector<double> shares;
  };

  const Rung& rung(size_t index);
  Solution solve(double price, const std::vector<double>& shares);
  // On the fullest of the meshes' first ranks, and on one.
  MemoryProfile memory_of(const Picks& picks);
  MemoryProfile memory_of(const Picks& picks, int rank);
  std::vector<double> shares_after(const Rung& rung);

  ChoiceGraph graph_;
  Axes axes_;                        // those that have more than one rank, the largest first
  std::optional<Round> whole_mesh_;  // if one round takes all axes
  std::deque<Rung> ladder_;          // the solutions at ever higher prices for memory
};

}  // namespace pirogue
