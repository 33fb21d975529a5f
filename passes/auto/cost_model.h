#pragma once

#include <map>

#include "ir/sharding/move.h"
#include "ir/sharding/row_move.h"
#include "passes/auto/cluster.h"
#include "passes/op_work.h"

namespace pirogue {

// 0 if a dim is not known.
double bytes_of(DType dtype, const Shape& shape);
// The largest part that any rank holds.
Shape largest_part(const Shape& shape, const Distribution& distribution);
// The same in bytes; 0 for a value that is not static.
double largest_part_bytes(const Type& type, const Distribution& distribution);

// How often a region of `op` is taken to run, each time that `op` does.
double assumed_turns(const Op& op);

struct MoveTime {
  double seconds = 0;
  double bytes = 0;  // received, summed over the ranks
};

// How long each step of a global program takes on its busiest rank. docs/auto.md gives the formulas. The
// program may be before or after `insert-reshard`, and must outlive this.
class CostModel {
 public:
  CostModel(const Module& module, Cluster cluster);

  const Module& module() const { return module_; }
  const Cluster& cluster() const { return cluster_; }

  // Whether the value is computed once, at load.
  bool is_loaded(ValueId value) const { return loaded_[value]; }
  // The share of its type's bytes that it takes: less than 1 for a weight that products read in a narrower
  // form.
  double held_share(ValueId value) const { return shares_[value]; }
  bool is_read(ValueId value) const { return readers_[value] > 0; }
  // The operand that reaches the op in a product's registers, so that the op is an epilogue; or -1.
  int fused_operand(const Op& op) const { return op.results.empty() ? -1 : fused_operands_[op.results[0]]; }

  double op_seconds(const Op& op, const Signature& signature, const Rule& rule,
                    const LocalShapes& local) const;
  MoveTime move_time(DType dtype, const Move& move) const;
  double row_move_seconds(const RowMove& move) const;
  // For a rank to receive `bytes` along some axes, in so many exchanges.
  double transfer_seconds(const Mesh& mesh, const Axes& axes, double bytes, int exchanges) const;
  double feed_seconds(const Type& type, const Sharding& sharding) const;
  double fetch_seconds(const Type& type, const Sharding& sharding) const;

 private:
  void find_epilogues();
  void find_narrow_weights();

  double copy_seconds(double bytes) const { return 2 * bytes / cluster_.memory_bandwidth; }
  double exchange_seconds(const Move& move, double bytes) const;

  const Module& module_;
  Cluster cluster_;
  std::map<std::string, std::vector<Link>> links_;  // by mesh, then by axis
  // By value.
  std::vector<bool> loaded_;
  Values originals_;  // of which a move made it a copy
  std::vector<int> readers_;
  std::vector<double> shares_;

  std::vector<int> fused_operands_;
};

}  // namespace pirogue
