#pragma once

#include <deque>
#include <map>

#include "passes/auto/lifetimes.h"
#include "passes/auto/move_times.h"
#include "passes/spmd/strategy.h"

namespace pirogue {

// One way to run a node.
struct Option {
  Strategy strategy;
  std::vector<DistributionId> operands;  // as it needs them; kNoDistribution for one that is left out
  std::vector<DistributionId> results;   // as it gives them
  std::vector<DistributionId> held;      // the results as their readers find them: as annotated, if they are
  double seconds = 0;                    // in a whole run, the moves to annotations included
};
using Options = std::vector<Option>;

// Something in a program whose sharding is to be chosen.
struct Node {
  enum class Role : uint8_t {
    Compute,  // an op with a rule
    Weight,   // a load-time value that may be had in any sharding
    Input,
    Output,
    Join,   // values that must agree: a state and its successor, a loop's or a branch's, a reshard's
    Whole,  // a value that every rank needs whole: a condition or an attribute
  };
  Role role = Role::Compute;
  const Op* op = nullptr;
  Values operands;
  Values results;
  double turns = 1;  // how often it runs
  int kind = 0;      // the same for nodes that have the same options
  MeshRef mesh;
};

// A value, from the node that gives it to those that read it.
struct Flow {
  struct End {
    int node = 0;
    int slot = 0;  // among its results or operands
    int step = 0;
  };
  ValueId value = kNoValue;
  End producer;
  std::vector<End> readers;  // in program order
};

// The choices that a specialized program leaves open. The program must outlive this. If it has several
// meshes, each op stays on the one that completion gives it.
class ChoiceGraph {
 public:
  ChoiceGraph(const Module& module, const Cluster& cluster);
  ChoiceGraph(const ChoiceGraph&) = delete;
  ChoiceGraph& operator=(const ChoiceGraph&) = delete;

  const Module& module() const { return model_.module(); }
  const CostModel& model() const { return model_; }
  const Lifetimes& lifetimes() const { return lifetimes_; }
  const DistributionTable& distributions() const { return table_; }
  MoveTimes& moves() { return moves_; }

  // In program order.
  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<Flow>& flows() const { return flows_; }

  // All that the node's rule allows with `axes`, the other axes being as in `base`, or unused without one.
  // The list stays where it is, and nodes of one kind share it.
  const Options& options(const Node& node, Axes axes, const Option* base);

 private:
  using Reductions = unsigned;  // one bit for each

  struct Kind {
    Signature signature;
    Rule rule;
    std::vector<std::pair<int, Reduction>> passages;  // the linear sets that a partial value may reach
    Reductions gives = 0;
  };

  void find_weights();
  void add_block(const Block& block, double turns);
  void add_control_flow(const Op& op, double turns);
  int add_node(Node node);
  void add_reader(Node node);
  void read(int node, int slot, const Op& where);
  std::string description_of(const Node& node) const;
  Kind kind_of(const Node& node) const;
  DistributionId annotation_of(ValueId value);
  Option option_for(const Node& node, const Placement& placement);

  CostModel model_;
  Lifetimes lifetimes_;
  DistributionTable table_;
  MoveTimes moves_;
  std::vector<Node> nodes_;
  std::vector<Flow> flows_;
  // By value.
  std::vector<MeshRef> meshes_;
  std::vector<int> flow_of_;
  std::vector<bool> is_weight_;
  std::vector<bool> is_needed_;  // by an op that is not just work on weights
  std::vector<Reductions> may_be_partial_;

  std::map<std::string, int> states_;  // their nodes, by name
  std::deque<Kind> kinds_;
  std::map<std::string, int> kind_ids_;
  std::map<Ints, Options> options_;
};

}  // namespace pirogue
