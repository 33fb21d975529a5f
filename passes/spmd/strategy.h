#pragma once

#include <optional>
#include <vector>

#include "ir/sharding/move.h"
#include "ir/sharding/rule.h"
#include "passes/spmd/route.h"

namespace pirogue {

// One way to run an op on a mesh.
struct Strategy {
  MeshRef mesh;
  std::vector<Axes> splits;  // by factor, the axes that split it, major first
  // Axes along which operands are partial and stay so: those of the rule's linear set number `linear_set`.
  Axes through;
  int linear_set = 0;
  Reduction through_reduction = Reduction::Sum;

  bool by_alternative = false;

  // The op's rule or its alternative, whichever the factors are those of.
  const Rule& rule_within(const Rule& rule) const { return by_alternative ? *rule.alternative : rule; }
  // Whether it cuts a factor of that kind into several shards.
  bool splits_a(FactorKind kind, const Rule& rule) const;
  // By factor.
  std::vector<int> shard_counts() const;
};

// What a strategy asks of the operands, and what it gives.
struct Placement {
  Strategy strategy;
  std::vector<Distribution> operands;  // with no mesh for one that is left out
  std::vector<Sharding> results;
  Cost cost;  // of the op itself, apart from moving its operands and results
};

// Nothing if some rank would then hold more than one box of a tensor, or two kinds of reduction would mix.
std::optional<Placement> place(const Signature& op, const Rule& rule, Strategy strategy);

bool can_split(const Factor& factor);

// Shares the axes that split each dim out among the dim's factors, as far as the ranks' elements allow.
// Returns the axes by factor; those that fit no factor are left out.
std::vector<Axes> splits_by_factor(const Sharding& sharding, const TensorFactors& dims, const Rule& rule);

}  // namespace pirogue
