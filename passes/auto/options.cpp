// The ways to run a node of a ChoiceGraph, from its factor rule alone.

#include <algorithm>

#include "passes/auto/choice_graph.h"
#include "passes/auto/predict.h"

namespace pirogue {
namespace {

using Role = Node::Role;
using Passages = std::vector<std::pair<int, Reduction>>;

constexpr int kReductionKinds = static_cast<int>(Reduction::Or) + 1;

// Gives each axis in turn to nothing, to any place among the axes of any factor, or to a partial value that
// passes through. Strategies that split less, and outer factors, come first, and so win ties.
class StrategyLister {
 public:
  StrategyLister(const Rule& rule, const Passages& passages, const Axes& axes)
      : rule_(rule), passages_(passages), axes_(axes) {}

  std::vector<Strategy> run(const Strategy& base) {
    assign(0, base);
    return std::move(found_);
  }

 private:
  void assign(size_t next, const Strategy& strategy) {
    if (next == axes_.size()) return finish(strategy);
    assign(next + 1, strategy);
    for (size_t factor = 0; factor < rule_.factors.size(); ++factor) {
      if (!can_split(rule_.factors[factor])) continue;
      for (int64_t depth = std::ssize(strategy.splits[factor]); depth >= 0; --depth) {
        Strategy split = strategy;
        split.splits[factor].insert(split.splits[factor].begin() + depth, axes_[next]);
        assign(next + 1, split);
      }
    }
    if (passages_.empty()) return;
    Strategy passing = strategy;
    passing.through.push_back(axes_[next]);
    assign(next + 1, passing);
  }

  void finish(Strategy strategy) {
    if (strategy.through.empty()) return found_.push_back(std::move(strategy));
    std::sort(strategy.through.begin(), strategy.through.end());
    for (const auto& passage : passages_) {
      std::tie(strategy.linear_set, strategy.through_reduction) = passage;
      found_.push_back(strategy);
    }
  }

  const Rule& rule_;
  const Passages& passages_;
  const Axes& axes_;
  std::vector<Strategy> found_;
};

// `strategy` with `axes` unused.
Strategy without(Strategy strategy, const Axes& axes) {
  const auto is_among = [&](int axis) { return std::find(axes.begin(), axes.end(), axis) != axes.end(); };
  for (Axes& split : strategy.splits) std::erase_if(split, is_among);
  std::erase_if(strategy.through, is_among);
  strategy.linear_set = 0;
  strategy.through_reduction = Reduction::Sum;
  return strategy;
}

// Every tensor of a node that is not an op with a rule has the same sharding.
Rule identity_rule(const Signature& signature, bool may_split) {
  Rule rule = Rule::whole(signature);
  const auto is_static = [](const Type& type) { return type.is_static(); };
  if (!may_split || !std::all_of(signature.results.begin(), signature.results.end(), is_static)) return rule;
  return Rule::elementwise(signature);
}

}  // namespace

ChoiceGraph::Kind ChoiceGraph::kind_of(const Node& node) const {
  Kind kind;
  if (node.role == Role::Compute) {
    kind.signature = signature_of(module(), *node.op);
    kind.rule = located(node.op->location, node.op->name, [&] { return rule_of(kind.signature); });
  } else {
    for (const ValueId id : node.operands) kind.signature.operands.emplace_back(module().type(id));
    for (const ValueId id : node.results.empty() ? node.operands : node.results)
      kind.signature.results.push_back(module().type(id));
    kind.rule = identity_rule(kind.signature, node.role != Role::Whole);
    if (node.role == Role::Output || node.op->is(OpKind::Reshard)) {
      kind.rule.linear = {{0}};
      kind.rule.only_moves_data = true;
    }
  }
  const Rule& rule = kind.rule;
  // Zeros make a split value a partial sum, without a byte being moved. That seldom pays, and on several axes
  // the further options would swell a large program's tables.
  constexpr size_t kFewOps = 32;
  const bool may_pad = node.mesh->axes().size() == 1 || module().body.ops.size() <= kFewOps;
  for (const Factor& factor : rule.factors) {
    if (factor.kind == FactorKind::Reduced) kind.gives |= 1U << static_cast<int>(factor.reduction);
  }
  if (rule.amplifies) return kind;
  for (int set = 0; set < static_cast<int>(rule.linear.size()); ++set) {
    Reductions arriving = 0;
    for (const int operand : rule.linear[set]) {
      if (!kind.signature.has(operand)) continue;
      const ValueId id = node.operands[operand];
      arriving |= may_be_partial_[id];
      if (may_pad && !model_.is_loaded(id) && module().type(id).is_static() &&
          module().type(id).dtype != DType::Bool)
        arriving |= 1U << static_cast<int>(Reduction::Sum);
    }
    if (!rule.only_moves_data) arriving &= 1U << static_cast<int>(rule.linear_over);
    kind.gives |= arriving;
    for (int reduction = 0; reduction < kReductionKinds; ++reduction) {
      if ((arriving >> reduction & 1U) != 0)
        kind.passages.emplace_back(set, static_cast<Reduction>(reduction));
    }
  }
  return kind;
}

// Completion drops an annotation on a value that is not static.
DistributionId ChoiceGraph::annotation_of(ValueId id) {
  const Value& value = module().value(id);
  return value.sharding && value.type.is_static() ? table_.id_of({*value.sharding}) : kNoDistribution;
}

Option ChoiceGraph::option_for(const Node& node, const Placement& placement) {
  const Kind& kind = kinds_[node.kind];
  Option option{placement.strategy};
  for (const Distribution& distribution : placement.operands)
    option.operands.push_back(distribution.sharding.mesh ? table_.id_of(distribution) : kNoDistribution);
  if (node.role == Role::Compute) {
    option.seconds = placement_seconds(model_, *node.op, kind.signature, kind.rule, placement);
  } else if (node.role == Role::Input) {
    option.seconds = model_.feed_seconds(kind.signature.result(), placement.results[0]);
  } else if (node.role == Role::Output) {
    option.seconds = model_.fetch_seconds(kind.signature.result(), placement.results[0]);
  }
  for (size_t i = 0; i < node.results.size(); ++i) {
    const DistributionId given = option.results.emplace_back(table_.id_of({placement.results[i]}));
    const DistributionId annotation = annotation_of(node.results[i]);
    option.held.push_back(annotation == kNoDistribution ? given : annotation);
    option.seconds += moves_.seconds(node.results[i], given, {&option.held.back(), 1});
  }
  option.seconds *= node.turns;
  return option;
}

const Options& ChoiceGraph::options(const Node& node, Axes axes, const Option* base) {
  const Kind& kind = kinds_[node.kind];
  const MeshRef& mesh = node.mesh;
  std::erase_if(axes,
                [&](int axis) { return axis >= std::ssize(mesh->axes()) || mesh->axes()[axis].size == 1; });
  Ints key = {node.kind, std::ssize(axes)};
  key.insert(key.end(), axes.begin(), axes.end());
  std::optional<Strategy> kept;
  if (base != nullptr) {
    kept = without(base->strategy, axes);
    key.push_back(kept->by_alternative ? 1 : 0);
    for (const Axes& split : kept->splits) {
      key.insert(key.end(), split.begin(), split.end());
      key.push_back(-1);
    }
    key.insert(key.end(), kept->through.begin(), kept->through.end());
  }
  const auto [entry, is_new] = options_.try_emplace(std::move(key));
  Options& options = entry->second;
  if (!is_new) return options;

  // An annotation on anything but an op's result leaves no choice.
  for (const ValueId result : node.results) {
    if (node.role == Role::Compute || annotation_of(result) == kNoDistribution) continue;
    const Sharding& fixed = table_.sharding(annotation_of(result));
    options.push_back(option_for(node, {{mesh},
                                        std::vector<Distribution>(node.operands.size(), {fixed}),
                                        std::vector<Sharding>(node.results.size(), fixed)}));
    return options;
  }
  for (const bool by_alternative : {false, true}) {
    if ((by_alternative && !kind.rule.alternative) || (kept && kept->by_alternative != by_alternative))
      continue;
    const Rule& rule = by_alternative ? *kind.rule.alternative : kind.rule;
    const Strategy start = kept.value_or(Strategy{
        .mesh = mesh, .splits = std::vector<Axes>(rule.factors.size()), .by_alternative = by_alternative});
    const Passages passages = rule.linear.empty() ? Passages{} : kind.passages;
    for (Strategy& strategy : StrategyLister(rule, passages, axes).run(start)) {
      const std::optional<Placement> placement = place(kind.signature, rule, std::move(strategy));
      // Without a window or a normalized split, the alternative is the rule itself.
      if (placement && (!by_alternative || placement->operands[0].has_windows() ||
                        placement->strategy.splits_a(FactorKind::Normalized, rule)))
        options.push_back(option_for(node, *placement));
    }
  }
  return options;
}

}  // namespace pirogue
