// The backward half of completion.

#include <algorithm>

#include "passes/spmd/search.h"

namespace pirogue {
namespace {

// The finest sharding that is still made of whole shards of both. Nothing if they are on different meshes.
std::optional<Sharding> common_split(Sharding a, const Sharding& b) {
  if (!same_mesh(a.mesh, b.mesh)) return std::nullopt;
  for (size_t dim = 0; dim < a.dims.size(); ++dim) {
    Axes& axes = a.dims[dim];
    axes.erase(std::mismatch(axes.begin(), axes.end(), b.dims[dim].begin(), b.dims[dim].end()).first,
               axes.end());
  }
  return a;
}

class Narrower {
 public:
  explicit Narrower(Completion& completion)
      : completion_(completion),
        module_(completion.module()),
        table_(completion.table()),
        needs_(module_.values.size()) {}

  void run(const Block& block, const Op* parent) {
    for (auto op = block.ops.rbegin(); op != block.ops.rend(); ++op) {
      if (!op->regions.empty()) {
        narrow_control_flow(*op);
        for (const Block& region : op->regions) run(region, &*op);
        record(*op, control_flow_needs(*op, *op, completion_));
      } else if (op->is(OpKind::Yield)) {
        record(*op, control_flow_needs(*op, *parent, completion_));
      } else if (op->def->is_structural()) {
        narrow_structural(*op);
      } else {
        narrow_op(*op);
        record(*op, completion_.choices.at(&*op).operands);
      }
    }
  }

 private:
  void record(const Op& op, const std::vector<DistributionId>& needs) {
    for (size_t i = 0; i < needs.size(); ++i) {
      if (op.operands[i] != kNoValue) needs_[op.operands[i]].push_back(needs[i]);
    }
    for (const AttrOperand& operand : op.attr_operands)
      needs_[operand.value].push_back(completion_.everywhere(operand.value));
  }

  bool is_free(ValueId value, DistributionId from, DistributionId to) {
    return table_.cost(value, from, to).bytes == 0;
  }

  // The least of `value` that still serves all its readers at no extra cost, if that is less than now.
  std::optional<Sharding> wanted(ValueId value) {
    if (!module_.type(value).is_static()) return std::nullopt;
    if (completion_.annotation(value) != kNoDistribution) return std::nullopt;
    std::optional<Sharding> least;
    for (const DistributionId need : needs_[value]) {
      Sharding part = table_.sharding(need).without_partial();
      for (size_t dim = 0; dim < part.dims.size(); ++dim) {
        if (table_[need].has_windows(dim)) part.dims[dim] = current_split(value, part.mesh, dim);
      }
      least = least ? common_split(*least, part) : part;
      if (!least) return std::nullopt;
    }
    return least;
  }

  Axes current_split(ValueId value, const MeshRef& mesh, size_t dim) const {
    const Sharding& current = table_.sharding(completion_.distributions[value]);
    return same_mesh(current.mesh, mesh) ? current.dims[dim] : Axes{};
  }

  bool serves_readers(ValueId value, DistributionId distribution) {
    return std::all_of(needs_[value].begin(), needs_[value].end(), [&](DistributionId need) {
      return table_.cost(value, distribution, need).bytes <=
             table_.cost(value, completion_.distributions[value], need).bytes;
    });
  }

  // For a value that can simply be given another distribution.
  DistributionId narrowed(ValueId value) {
    const DistributionId current = completion_.distributions[value];
    const std::optional<Sharding> least = wanted(value);
    if (!least || !uses_axes_once(*least)) return current;
    const DistributionId distribution = table_.id_of({*least});
    return is_free(value, current, distribution) && serves_readers(value, distribution) ? distribution
                                                                                        : current;
  }

  static bool uses_axes_once(const Sharding& sharding) {
    for (size_t dim = 0; dim < sharding.dims.size(); ++dim) {
      for (const int axis : sharding.dims[dim]) {
        if (sharding.dim_of(axis) != static_cast<int>(dim)) return false;
      }
    }
    return true;
  }

  void narrow_structural(const Op& op) {
    for (const ValueId result : op.results) {
      completion_.distributions[result] = narrowed(result);
      if (!op.operands.empty()) needs_[op.operands[0]].push_back(completion_.distributions[result]);
    }
  }

  void narrow_control_flow(const Op& op) {
    std::vector<DistributionId> current;
    std::vector<DistributionId> narrower;
    for (size_t i = 0; i < op.results.size(); ++i) {
      const bool pinned =
          op.is(OpKind::While) && completion_.annotation(op.regions[0].arguments[i]) != kNoDistribution;
      current.push_back(completion_.distributions[op.results[i]]);
      narrower.push_back(pinned ? current.back() : narrowed(op.results[i]));
    }
    if (narrower == current) return;
    if (op.is(OpKind::If)) {
      for (size_t i = 0; i < narrower.size(); ++i) completion_.distributions[op.results[i]] = narrower[i];
      return;
    }
    if (!completion_.may_retry(op)) return;
    const double before = search_loop_body(op, current, completion_).bytes;
    if (search_loop_body(op, narrower, completion_).bytes > before)
      search_loop_body(op, current, completion_);
  }

  // The op's strategy with the further splits of `least`, on factors where they cost nothing.
  static Strategy extended(Strategy strategy, const Sharding& least, const TensorFactors& dims,
                           const Rule& rule) {
    if (!same_mesh(strategy.mesh, least.mesh)) {
      strategy = {.mesh = least.mesh,
                  .splits = std::vector<Axes>(rule.factors.size()),
                  .by_alternative = strategy.by_alternative};
    }
    const auto is_taken = [&](int axis) {
      const auto has_it = [&](const Axes& axes) {
        return std::find(axes.begin(), axes.end(), axis) != axes.end();
      };
      return has_it(strategy.through) || std::any_of(strategy.splits.begin(), strategy.splits.end(), has_it);
    };
    const std::vector<Axes> splits = splits_by_factor(least, dims, rule);
    for (size_t factor = 0; factor < splits.size(); ++factor) {
      Axes& axes = strategy.splits[factor];
      if (rule.factors[factor].kind == FactorKind::Normalized || axes.size() >= splits[factor].size() ||
          !std::equal(axes.begin(), axes.end(), splits[factor].begin())) {
        continue;
      }
      while (axes.size() < splits[factor].size() && !is_taken(splits[factor][axes.size()])) {
        axes.push_back(splits[factor][axes.size()]);
      }
    }
    return strategy;
  }

  bool adds_no_bytes(const Op& op, const Choice& before, const Choice& after) {
    for (size_t i = 0; i < op.operands.size(); ++i) {
      const ValueId operand = op.operands[i];
      if (operand == kNoValue || is_free(operand, completion_.distributions[operand], after.operands[i]))
        continue;
      if (table_[before.operands[i]].has_windows()) {
        if (table_.cost(operand, completion_.distributions[operand], after.operands[i]).bytes >
            table_.cost(operand, completion_.distributions[operand], before.operands[i]).bytes) {
          return false;
        }
      } else if (!is_free(operand, before.operands[i], after.operands[i])) {
        return false;
      }
    }
    for (size_t i = 0; i < op.results.size(); ++i) {
      if (completion_.annotation(op.results[i]) != kNoDistribution ||
          !serves_readers(op.results[i], after.results[i]))
        return false;
    }
    return after.cost.bytes <= before.cost.bytes;
  }

  void narrow_op(const Op& op) {
    Choice& choice = completion_.choices.at(&op);
    for (size_t i = 0; i < op.results.size(); ++i) {
      const std::optional<Sharding> least = wanted(op.results[i]);
      if (!least || *least == table_.sharding(choice.results[i])) continue;
      const Signature signature = signature_of(module_, op);
      if (!has_fixed_shapes(signature)) return;
      const Rule own_rule = rule_of(signature);
      const Rule& rule = choice.strategy.rule_within(own_rule);
      std::optional<Placement> placement =
          place(signature, rule, extended(choice.strategy, *least, rule.results[i], rule));
      if (!placement) continue;
      Choice narrower = completion_.numbered(std::move(*placement));
      if (!adds_no_bytes(op, choice, narrower)) continue;
      choice = std::move(narrower);
      for (size_t j = 0; j < op.results.size(); ++j)
        completion_.distributions[op.results[j]] = choice.results[j];
    }
  }

  Completion& completion_;
  const Module& module_;
  DistributionTable& table_;
  std::vector<std::vector<DistributionId>> needs_;  // by value, of the readers passed so far
};

}  // namespace

void narrow(const Block& body, Completion& completion) { Narrower(completion).run(body, nullptr); }

}  // namespace pirogue
