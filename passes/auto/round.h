#pragma once

#include "passes/auto/choice_graph.h"
#include "passes/auto/min_sum.h"

namespace pirogue {

// An option for each node.
using Picks = std::vector<const Option*>;

// What memory is charged, in seconds for each byte.
class MemoryPrices {
 public:
  // `shares` divides the price among the steps of a run, and sums to 1.
  MemoryPrices(double price, const std::vector<double>& shares);
  double over(Span span) const;

 private:
  double price_;
  std::vector<double> shares_before_;  // by step
};

// The time of a run with these picks.
double seconds_of(ChoiceGraph& graph, const Picks& picks);

// The best use of some mesh axes by all nodes together, while the other axes stay as they are.
class Round {
 public:
  // With no `base`, the other axes are unused.
  Round(ChoiceGraph& graph, const Axes& axes, const Picks& base);

  // The picks with the least time plus charge for memory.
  Picks solve(const MemoryPrices& prices);

 private:
  using Ends = std::span<const Flow::End>;

  std::vector<int> option_counts() const;
  std::vector<int> nodes_at(const Flow& flow, Ends readers) const;
  void add_terms(const Flow& flow);
  void add_term(const Flow& flow, Ends readers, size_t paid);
  MinSum::Table moves_table(const Flow& flow, Ends readers, size_t paid, const std::vector<int>& nodes);
  const MinSum::Table& bytes_by_option(ValueId value, Flow::End end, bool is_result);
  std::vector<MinSum::Table> own_costs(const MemoryPrices& prices);
  Picks picks_for(const std::vector<MinSum::Table>& costs);

  ChoiceGraph& graph_;
  std::vector<const Options*> options_;  // by node
  double most_work_;
  MinSum solver_;
  std::vector<const Flow*> widely_read_;
  std::map<const Options*, int> list_ids_;
  std::map<std::vector<double>, MinSum::TableId> tables_;
  std::map<std::tuple<const Options*, int, bool>, MinSum::Table> bytes_;
};

}  // namespace pirogue
