#include "passes/spmd/strategy.h"

#include <algorithm>

namespace pirogue {
namespace {

// Whether only factors of size 1 follow the one at `index`. Only then may it be split unevenly.
bool is_innermost(const DimFactors& dim, size_t index, const Rule& rule) {
  return std::all_of(dim.begin() + static_cast<int64_t>(index) + 1, dim.end(),
                     [&](int factor) { return rule.factors[factor].size == 1; });
}

// A split of factors is a split of their dim if it cuts each factor down to 1 before it starts on the next.
std::optional<Axes> dim_axes(const DimFactors& dim, const Rule& rule, const Strategy& strategy) {
  Axes axes;
  bool outer_used_up = true;
  for (size_t i = 0; i < dim.size(); ++i) {
    const Axes& split = strategy.splits[dim[i]];
    const int64_t size = rule.factors[dim[i]].size;
    const int shards = shard_count(*strategy.mesh, split);
    if (shards > 1 && (!outer_used_up || (size % shards != 0 && !is_innermost(dim, i, rule))))
      return std::nullopt;
    axes.insert(axes.end(), split.begin(), split.end());
    outer_used_up &= size == shards;
  }
  return axes;
}

std::optional<Sharding> sharding_of(const TensorFactors& dims, const Rule& rule, const Strategy& strategy) {
  Sharding sharding{strategy.mesh};
  for (const DimFactors& dim : dims) {
    std::optional<Axes> axes = dim_axes(dim, rule, strategy);
    if (!axes) return std::nullopt;
    sharding.dims.push_back(std::move(*axes));
  }
  return sharding;
}

// Joins runs that continue each other and drops empty ones, so that equal windows compare equal.
Window tidied(const Window& window) {
  Window tidy;
  for (Run run : window) {
    if (run.count <= 0) continue;
    if (run.count == 1) run.step = 1;
    if (!tidy.empty() && tidy.back().step == run.step &&
        tidy.back().start + tidy.back().count * run.step == run.start) {
      tidy.back().count += run.count;
    } else {
      tidy.push_back(run);
    }
  }
  return tidy;
}

// Leaves out the windows of a dim along which they are just the shards.
void add_windows(Distribution& distribution, int operand, const Shape& shape, const Rule& rule,
                 const Strategy& strategy) {
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    const DimFactors& factors = rule.operands[operand][dim];
    if (factors.size() != 1 || rule.factors[factors[0]].kind != FactorKind::Windowed) continue;
    const Factor& factor = rule.factors[factors[0]];
    const Axes& axes = strategy.splits[factors[0]];
    std::vector<Window> windows;
    bool are_the_shards = true;
    for (int shard = 0; shard < shard_count(*strategy.mesh, axes); ++shard) {
      const Range range = shard_range(factor.size, *strategy.mesh, axes, shard);
      const Range own = shard_range(shape[dim], *strategy.mesh, axes, shard);
      windows.push_back(range.size() == 0 ? Window{} : tidied(factor.window(operand, range)));
      are_the_shards &= windows.back() == tidied({{own.begin, own.size()}});
    }
    if (are_the_shards) continue;
    distribution.windows.resize(shape.size());
    distribution.windows[dim] = std::move(windows);
  }
}

// The partial state of the results. False if it would be of two kinds.
bool find_partial(const Rule& rule, const Strategy& strategy, Axes& axes, Reduction& reduction) {
  axes = strategy.through;
  reduction = axes.empty() ? Reduction::Sum : strategy.through_reduction;
  for (size_t i = 0; i < rule.factors.size(); ++i) {
    const Axes& split = strategy.splits[i];
    if (rule.factors[i].kind != FactorKind::Reduced || split.empty()) continue;
    if (!axes.empty() && reduction != rule.factors[i].reduction) return false;
    reduction = rule.factors[i].reduction;
    axes.insert(axes.end(), split.begin(), split.end());
  }
  std::sort(axes.begin(), axes.end());
  return true;
}

// The all-reduces of an op that normalises along a split dim.
Cost statistics_cost(const Signature& op, const Rule& rule, const Placement& placement) {
  Type statistic = op.operand(0);
  Sharding sharding = placement.operands[0].sharding;
  for (int dim = 0; dim < statistic.rank(); ++dim) {
    const DimFactors& factors = rule.operands[0][dim];
    const auto is_normalized = [&](int factor) {
      return rule.factors[factor].kind == FactorKind::Normalized;
    };
    if (std::none_of(factors.begin(), factors.end(), is_normalized)) continue;
    statistic.shape[dim] = 1;
    sharding.partial.insert(sharding.partial.end(), sharding.dims[dim].begin(), sharding.dims[dim].end());
    sharding.dims[dim].clear();
  }
  const double bytes = 2 * owed_bytes(statistic, sharding) * rule.statistics;
  return {.bytes = bytes, .collectives = bytes > 0 ? rule.statistics : 0};
}

Cost stated_cost(const Rule& rule, const Strategy& strategy) {
  const SplitCost cost = rule.split_cost(strategy.shard_counts());
  double replicas = strategy.mesh->size();
  for (const int shards : strategy.shard_counts()) replicas /= shards;
  return {.bytes = cost.bytes * replicas, .collectives = cost.exchanges};
}

double largest_shard(const Type& type, const Sharding& sharding) {
  if (!type.is_static()) return 0;
  double elements = 1;
  for (int dim = 0; dim < type.rank(); ++dim) {
    elements *=
        static_cast<double>(shard_range(type.shape[dim], *sharding.mesh, sharding.dims[dim], 0).size());
  }
  return elements;
}

bool place_operands(const Signature& op, const Rule& rule, const Strategy& strategy, Placement& placement) {
  placement.operands.resize(op.operands.size());
  for (int i = 0; i < op.operand_count(); ++i) {
    if (!op.has(i)) continue;
    std::optional<Sharding> sharding = sharding_of(rule.operands[i], rule, strategy);
    if (!sharding) return false;
    if (!strategy.through.empty()) {
      const std::vector<int>& linear = rule.linear[strategy.linear_set];
      if (std::binary_search(linear.begin(), linear.end(), i)) {
        sharding->partial = strategy.through;
        sharding->reduction = strategy.through_reduction;
      }
    }
    placement.cost.work += largest_shard(op.operand(i), *sharding);
    placement.operands[i].sharding = std::move(*sharding);
    add_windows(placement.operands[i], i, op.operand(i).shape, rule, strategy);
  }
  return true;
}

}  // namespace

bool Strategy::splits_a(FactorKind kind, const Rule& rule) const {
  // `rule` may be the alternative already.
  const std::vector<Factor>& factors = (rule.alternative ? rule_within(rule) : rule).factors;
  for (size_t i = 0; i < splits.size(); ++i) {
    if (factors[i].kind == kind && shard_count(*mesh, splits[i]) > 1) return true;
  }
  return false;
}

std::vector<int> Strategy::shard_counts() const {
  std::vector<int> counts;
  for (const Axes& axes : splits) counts.push_back(shard_count(*mesh, axes));
  return counts;
}

bool can_split(const Factor& factor) {
  // With nothing to reduce, a result need not be the identity: a mean is NaN.
  const bool combines = factor.kind == FactorKind::Reduced || factor.kind == FactorKind::Normalized;
  return factor.kind != FactorKind::Whole && !(combines && factor.size == 0);
}

std::optional<Placement> place(const Signature& op, const Rule& rule, Strategy strategy) {
  Placement placement;
  Axes partial;
  Reduction reduction{};
  if (!find_partial(rule, strategy, partial, reduction)) return std::nullopt;
  for (size_t i = 0; i < op.results.size(); ++i) {
    std::optional<Sharding> sharding = sharding_of(rule.results[i], rule, strategy);
    if (!sharding) return std::nullopt;
    sharding->partial = partial;
    sharding->reduction = reduction;
    placement.cost.work += largest_shard(op.results[i], *sharding);
    placement.results.push_back(std::move(*sharding));
  }
  if (!place_operands(op, rule, strategy, placement)) return std::nullopt;
  if ((rule.expand_split || rule.sent_rows) && strategy.splits_a(FactorKind::Normalized, rule)) {
    if (!partial.empty()) return std::nullopt;
    placement.cost += rule.split_cost ? stated_cost(rule, strategy) : statistics_cost(op, rule, placement);
  }
  placement.strategy = std::move(strategy);
  return placement;
}

std::vector<Axes> splits_by_factor(const Sharding& sharding, const TensorFactors& dims, const Rule& rule) {
  std::vector<Axes> splits(rule.factors.size());
  for (size_t dim = 0; dim < dims.size(); ++dim) {
    const DimFactors& factors = dims[dim];
    if (factors.empty()) continue;
    size_t at = 0;
    int64_t left = rule.factors[factors[0]].size;
    for (const int axis : sharding.dims[dim]) {
      while (left == 1 && !is_innermost(factors, at, rule)) left = rule.factors[factors[++at]].size;
      const int size = sharding.mesh->axes()[axis].size;
      if (!can_split(rule.factors[factors[at]]) || (left % size != 0 && !is_innermost(factors, at, rule)))
        break;
      splits[factors[at]].push_back(axis);
      left /= size;
    }
  }
  return splits;
}

}  // namespace pirogue
