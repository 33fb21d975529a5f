#include "passes/spmd/search.h"

#include <algorithm>
#include <map>

#include "passes/spmd/wishes.h"

namespace pirogue {
namespace {

constexpr size_t kBeamWidth = 32;
constexpr int kLoopLevelsRetried = 3;

// A live value in some layout: the one that its op gave it, or a copy that a reader asked for.
struct Holding {
  ValueId value;
  bool is_copy;
  LayoutId layout;
  AxisMask loose;
  auto operator<=>(const Holding&) const = default;
};
using Holdings = std::vector<Holding>;  // sorted; without the values whose layout is decided

// One combination of choices up to the current op.
struct Path {
  Holdings holdings;
  Cost cost;
  int last_step = -1;
};

struct Step {
  int previous;
  const Op* op;
  std::shared_ptr<const Choice> choice;
};

using Choices = std::vector<std::shared_ptr<const Choice>>;

int loop_levels(const Op& op) {
  int inner = 0;
  for (const Block& region : op.regions) {
    for (const Op& nested : region.ops) inner = std::max(inner, loop_levels(nested));
  }
  return inner + (op.name == "while" ? 1 : 0);
}

class Search {
 public:
  Search(const Block& block, ShardingPlan& plan)
      : block_(block), plan_(plan), table_(plan.table()), paths_(1) {
    for (size_t i = 0; i < block.ops.size(); ++i) {
      for (const ValueId id : values_read_by(block.ops[i])) last_reader_[id] = i;
    }
  }

  Cost run() {
    for (position_ = 0; position_ < block_.ops.size(); ++position_) {
      const Op& op = block_.ops[position_];
      if (!op.regions.empty()) {
        decide();
        const Cost cost = op.name == "if" ? search_branches(op) : search_loop(op);
        paths_[0].cost += cost;
      } else if (op.def->has(kStructural) && op.operands.empty()) {
        for (const ValueId result : op.results)
          plan_.layouts[result] = annotated_or(result, plan_.everywhere(result));
      } else {
        advance(op);
      }
    }
    decide();
    return paths_[0].cost;
  }

 private:
  LayoutId annotated_or(ValueId value, LayoutId otherwise) const {
    return plan_.annotation(value) != kNoLayout ? plan_.annotation(value) : otherwise;
  }

  Holding original(const Holdings& holdings, ValueId value) const {
    for (const Holding& holding : holdings) {
      if (holding.value == value && !holding.is_copy) return holding;
    }
    return {value, false, plan_.layouts[value], 0};
  }

  // The cost of having `value` in `layout`, from the nearest copy. It is a copy itself from then on.
  Cost obtain(Holdings& holdings, ValueId value, LayoutId layout) {
    Cost best = table_.cost(value, original(holdings, value).layout, layout);
    for (const Holding& holding : holdings) {
      if (holding.value != value || !holding.is_copy) continue;
      if (holding.layout == layout) return {};
      if (!table_[holding.layout].has_windows())
        best = std::min(best, table_.cost(value, holding.layout, layout));
    }
    if (best.bytes > 0) holdings.push_back({value, true, layout, 0});
    return best;
  }

  double owed(const Holdings& holdings, const Holding& held) const {
    const Sharding& sharding = table_.sharding(held.layout);
    if (sharding.partial.empty()) return 0;
    const auto is_reduced_copy = [&](const Holding& other) {
      return other.value == held.value && table_.sharding(other.layout).partial.empty();
    };
    if (std::any_of(holdings.begin(), holdings.end(), is_reduced_copy)) return 0;
    return owed_bytes(plan_.module().type(held.value), sharding);
  }

  // All that an op's choices depend on, but for how its operands are held.
  std::string description_of(const Op& op) {
    std::string text = op.name + to_string(op.attrs);
    for (const AttrOperand& operand : op.attr_operands) text += " " + operand.name;
    for (const ValueId id : op.operands)
      text += id == kNoValue ? " none" : to_string(plan_.module().type(id));
    for (const ValueId id : op.results) {
      const Sharding* wish = plan_.wish(id);
      text += fmt::format("{} {} {}", to_string(plan_.module().type(id)), plan_.annotation(id),
                          wish != nullptr ? table_.id_of({*wish}) : kNoLayout);
    }
    return text;
  }

  Choices choices_for(const Op& op, const Holdings& operands) {
    if (op.def->has(kStructural)) {
      // A `reshard` takes its operand as it wants it; an output takes it as it is.
      Choice choice;
      for (const Holding& operand : operands) choice.operands.push_back(operand.layout);
      if (!op.results.empty())
        choice.operands = choice.results = {annotated_or(op.results[0], operands[0].layout)};
      return {std::make_shared<Choice>(std::move(choice))};
    }
    const Signature signature = signature_of(plan_.module(), op);
    const Rule rule = located(op.location, op.name, [&] { return rule_of(signature); });
    std::vector<Held> held_operands;
    std::vector<Held> held_results;
    for (const Holding& operand : operands) {
      held_operands.push_back(
          {operand.value == kNoValue ? nullptr : &table_.sharding(operand.layout), operand.loose});
    }
    for (const ValueId result : op.results) {
      const LayoutId annotation = plan_.annotation(result);
      held_results.push_back(annotation == kNoLayout ? Held{.wish = plan_.wish(result)}
                                                     : Held{&table_.sharding(annotation)});
    }
    Choices choices;
    for (Candidate& candidate : candidates_for(signature, rule, held_operands, held_results, plan_.world(),
                                               Freedom::SettleConflicts)) {
      choices.push_back(
          std::make_shared<Choice>(plan_.numbered(std::move(candidate.placement), candidate.loose)));
    }
    return choices;
  }

  Path follow(const Path& path, const Op& op, const Choice& choice) {
    Path next = path;
    next.cost += choice.cost;
    for (size_t i = 0; i < op.operands.size(); ++i) {
      if (op.operands[i] != kNoValue) next.cost += obtain(next.holdings, op.operands[i], choice.operands[i]);
    }
    for (const AttrOperand& operand : op.attr_operands) {
      next.cost += obtain(next.holdings, operand.value, plan_.everywhere(operand.value));
    }
    if (op.results.empty() && !op.operands.empty()) {
      for (const ValueId output : op.operands)
        next.cost.bytes += owed(next.holdings, original(next.holdings, output));
    }
    for (size_t i = 0; i < op.results.size(); ++i) {
      const ValueId result = op.results[i];
      const LayoutId annotation = plan_.annotation(result);
      if (annotation == kNoLayout) {
        next.holdings.push_back({result, false, choice.results[i], choice.loose});
      } else {
        next.cost += table_.cost(result, choice.results[i], annotation);
      }
    }
    std::erase_if(next.holdings, [&](const Holding& holding) {
      const auto last = last_reader_.find(holding.value);
      return last == last_reader_.end() || last->second <= position_;
    });
    std::sort(next.holdings.begin(), next.holdings.end());
    return next;
  }

  struct Successor {
    Cost cost;
    Step step;
  };

  void advance(const Op& op) {
    std::map<Holdings, Choices>& choices_by_operands = known_choices_[description_of(op)];
    // Paths that hold the same things have the same future: only the cheapest goes on.
    std::map<Holdings, Successor> successors;
    for (const Path& path : paths_) {
      Holdings operands;
      for (const ValueId id : op.operands)
        operands.push_back(id == kNoValue ? Holding{kNoValue} : original(path.holdings, id));
      for (Holding& operand : operands) operand.value = operand.value == kNoValue ? kNoValue : 0;
      Choices& choices = choices_by_operands[operands];
      if (choices.empty()) choices = choices_for(op, operands);
      for (const std::shared_ptr<const Choice>& choice : choices) {
        Path next = follow(path, op, *choice);
        const Successor successor{next.cost, {path.last_step, &op, choice}};
        const auto [entry, is_new] = successors.try_emplace(std::move(next.holdings), successor);
        if (!is_new && successor.cost < entry->second.cost) entry->second = successor;
      }
    }
    for (const ValueId result : op.results) plan_.layouts[result] = plan_.annotation(result);
    keep_cheapest(successors);
    if (paths_.size() > 1) return;
    // With one path left its choices are final, and long-lived values need not be carried along.
    decide();
    std::erase_if(paths_[0].holdings,
                  [](const Holding& holding) { return !holding.is_copy && holding.loose == 0; });
  }

  // A path is ranked with the reductions that it has put off.
  void keep_cheapest(const std::map<Holdings, Successor>& successors) {
    std::vector<std::pair<Cost, const std::pair<const Holdings, Successor>*>> ranked;
    for (const auto& entry : successors) {
      Cost rank = entry.second.cost;
      for (const Holding& holding : entry.first)
        rank.bytes += holding.is_copy ? 0 : owed(entry.first, holding);
      ranked.emplace_back(rank, &entry);
    }
    std::stable_sort(ranked.begin(), ranked.end(),
                     [](const auto& a, const auto& b) { return a.first < b.first; });
    ranked.resize(std::min(ranked.size(), kBeamWidth));
    paths_.clear();
    for (const auto& [rank, entry] : ranked) {
      paths_.push_back({entry->first, entry->second.cost, static_cast<int>(steps_.size())});
      steps_.push_back(entry->second.step);
    }
  }

  // Writes the cheapest path into the plan, and goes on from it alone.
  void decide() {
    paths_.resize(1);
    for (int at = paths_[0].last_step; at >= 0; at = steps_[at].previous) {
      const Op& op = *steps_[at].op;
      const Choice& choice = plan_.choices[&op] = *steps_[at].choice;
      for (size_t i = 0; i < op.results.size(); ++i) {
        plan_.layouts[op.results[i]] = annotated_or(op.results[i], choice.results[i]);
      }
    }
    paths_[0].last_step = -1;
    steps_.clear();
  }

  // The layout for a value that either of two others becomes. It stays partial only if `may_be_partial`.
  LayoutId merged(ValueId value, ValueId preferred, ValueId other, bool may_be_partial) {
    if (!plan_.module().type(value).is_static()) return plan_.everywhere(value);
    const bool says_nothing = plan_.layouts[preferred] == plan_.everywhere(preferred);
    const LayoutId layout = plan_.layouts[says_nothing ? other : preferred];
    return annotated_or(value, may_be_partial ? layout : plan_.without_partial(layout));
  }

  Cost handover(const Op& op, const Op& parent) {
    Cost cost;
    const std::vector<LayoutId> needs = control_flow_needs(op, parent, plan_);
    for (size_t i = 0; i < needs.size(); ++i)
      cost += table_.cost(op.operands[i], plan_.layouts[op.operands[i]], needs[i]);
    return cost;
  }

  Cost search_branches(const Op& op) {
    const Op& then_yield = op.regions[0].ops.back();
    const Op& else_yield = op.regions[1].ops.back();
    Cost cost = search_block(op.regions[0], plan_);
    cost += search_block(op.regions[1], plan_);
    for (size_t i = 0; i < op.results.size(); ++i) {
      plan_.layouts[op.results[i]] =
          merged(op.results[i], then_yield.operands[i], else_yield.operands[i], true);
    }
    return cost + handover(op, op) + handover(then_yield, op) + handover(else_yield, op);
  }

  // Tries carrying each value as it enters the loop, and as the body leaves it, reduced or still partial.
  Cost search_loop(const Op& op) {
    const Block& body = op.regions[0];
    const auto carried_like = [&](const Values& preferred, bool may_be_partial) {
      std::vector<LayoutId> carried;
      for (size_t i = 0; i < op.results.size(); ++i) {
        carried.push_back(annotated_or(
            body.arguments[i], merged(op.results[i], preferred[i + 1], op.operands[i + 1], may_be_partial)));
      }
      return carried;
    };
    std::vector<LayoutId> best = carried_like(op.operands, false);
    std::vector<LayoutId> searched = best;
    Cost lowest = search_loop_body(op, best, plan_);
    const Values& yielded = body.ops.back().operands;
    for (const std::vector<LayoutId>& carried : {carried_like(yielded, false), carried_like(yielded, true)}) {
      if (carried == searched || !plan_.may_retry(op)) continue;
      const Cost cost = search_loop_body(op, searched = carried, plan_);
      if (cost < lowest) std::tie(lowest, best) = std::tie(cost, carried);
    }
    if (best != searched) search_loop_body(op, best, plan_);
    return lowest + handover(op, op);
  }

  const Block& block_;
  ShardingPlan& plan_;
  LayoutTable& table_;
  std::unordered_map<ValueId, size_t> last_reader_;
  size_t position_ = 0;
  std::vector<Path> paths_;  // cheapest first
  std::vector<Step> steps_;
  // A model's layers repeat. The holdings are of no value in particular.
  std::unordered_map<std::string, std::map<Holdings, Choices>> known_choices_;
};

}  // namespace

ShardingPlan::ShardingPlan(Module& module)
    : layouts(module.values.size(), kNoLayout),
      module_(module),
      world_(world_mesh(module)),
      table_(module),
      wishes_(find_wishes(module)) {
  for (const Value& value : module.values) {
    annotations_.push_back(value.sharding ? table_.id_of({*value.sharding}) : kNoLayout);
  }
}

bool ShardingPlan::may_retry(const Op& loop) const { return loop_levels(loop) <= kLoopLevelsRetried; }

LayoutId ShardingPlan::everywhere(ValueId value) {
  return table_.id_of({Sharding::replicated(world_, module_.type(value).rank())});
}

LayoutId ShardingPlan::without_partial(LayoutId layout) {
  return table_.id_of({table_.sharding(layout).without_partial()});
}

Choice ShardingPlan::numbered(Placement placement, AxisMask loose) {
  Choice choice{.strategy = std::move(placement.strategy), .loose = loose, .cost = placement.cost};
  for (const Layout& layout : placement.operands)
    choice.operands.push_back(layout.sharding.mesh ? table_.id_of(layout) : kNoLayout);
  for (Sharding& sharding : placement.results) choice.results.push_back(table_.id_of({std::move(sharding)}));
  return choice;
}

Cost search_block(const Block& block, ShardingPlan& plan) { return Search(block, plan).run(); }

Cost search_loop_body(const Op& loop, const std::vector<LayoutId>& carried, ShardingPlan& plan) {
  const Block& body = loop.regions[0];
  for (size_t i = 0; i < carried.size(); ++i)
    plan.layouts[body.arguments[i]] = plan.layouts[loop.results[i]] = carried[i];
  Cost cost = search_block(body, plan);
  const Op& yield = body.ops.back();
  const std::vector<LayoutId> needs = control_flow_needs(yield, loop, plan);
  for (size_t i = 0; i < needs.size(); ++i) {
    cost += plan.table().cost(yield.operands[i], plan.layouts[yield.operands[i]], needs[i]);
  }
  return cost;
}

std::vector<LayoutId> control_flow_needs(const Op& op, const Op& parent, ShardingPlan& plan) {
  std::vector<LayoutId> needs;
  // Every rank must take the same way.
  if (op.name != "yield" || parent.name == "while") needs.push_back(plan.everywhere(op.operands[0]));
  if (op.name == "if") return needs;
  for (const ValueId carried : parent.name == "while" ? parent.regions[0].arguments : parent.results) {
    needs.push_back(plan.layouts[carried]);
  }
  return needs;
}

}  // namespace pirogue
