#include "passes/spmd/search.h"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "passes/load_time.h"
#include "passes/spmd/hints.h"

namespace pirogue {
namespace {

constexpr size_t kBeamWidth = 32;
constexpr int kLoopLevelsRetried = 3;

// A live value in some distribution: the one that its op gave it, or a copy that a reader asked for.
struct Holding {
  ValueId value;
  bool is_copy;
  DistributionId distribution;
  AxisMask loose;
  auto operator<=>(const Holding&) const = default;
};
using Holdings = std::vector<Holding>;  // sorted; without the values whose distribution is decided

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
  return inner + (op.is(OpKind::While) ? 1 : 0);
}

class Search {
 public:
  Search(const Block& block, Completion& completion)
      : block_(block), completion_(completion), table_(completion.table()), paths_(1) {
    for (size_t i = 0; i < block.ops.size(); ++i) {
      for (const ValueId id : values_read_by(block.ops[i])) last_reader_[id] = i;
      note_state(block.ops[i]);
    }
  }

  Cost run() {
    for (position_ = 0; position_ < block_.ops.size(); ++position_) {
      const Op& op = block_.ops[position_];
      take_up(op);
      if (!op.regions.empty()) {
        decide();
        const Cost cost = op.is(OpKind::If) ? search_branches(op) : search_loop(op);
        paths_[0].cost += cost;
      } else if (op.def->is_structural() && op.operands.empty()) {
        for (const ValueId result : op.results)
          completion_.distributions[result] = annotated_or(result, completion_.everywhere(result));
      } else {
        advance(op);
      }
    }
    decide();
    return paths_[0].cost;
  }

 private:
  DistributionId annotated_or(ValueId value, DistributionId otherwise) const {
    return completion_.annotation(value) != kNoDistribution ? completion_.annotation(value) : otherwise;
  }

  void note_state(const Op& op) {
    if (op.is(OpKind::State)) states_[op.attrs.string("name")] = &op;
    if (op.def->has(kOptimizer)) stepped_.insert(op.results.begin(), op.results.end());
  }

  // Where a state has no annotation, `narrow` fits it to its readers later, so its update is free to end
  // anywhere. But one with a first value is a weight, which may well be read as it is now.
  std::optional<DistributionId> wanted_by_state(const Op& op) const {
    if (!op.is(OpKind::SetState) || !completion_.module().type(op.operands[0]).is_static())
      return std::nullopt;
    const Op& state = *states_.at(op.attrs.string("name"));
    const bool is_fixed = completion_.annotation(state.results[0]) != kNoDistribution || takes_weight(state);
    return is_fixed ? std::optional(completion_.distributions[state.results[0]]) : std::nullopt;
  }

  // Of two ways with the same bytes, that is better in which each rank steps a part of a parameter and the
  // parts are gathered: it shares out the optimiser's work and its moments.
  double share_paid_by(const Op& op) const {
    const bool gathers_steps =
        op.is(OpKind::SetState) && stepped_.contains(op.operands[0]) &&
        completion_.annotation(states_.at(op.attrs.string("name"))->results[0]) == kNoDistribution;
    return gathers_steps ? 0.99 : 1;
  }

  Holding original(const Holdings& holdings, ValueId value) const {
    for (const Holding& holding : holdings) {
      if (holding.value == value && !holding.is_copy) return holding;
    }
    return {value, false, completion_.distributions[value], 0};
  }

  // The cost of having `value` in `distribution`, from the nearest copy. It is a copy itself from then on.
  Cost obtain(Holdings& holdings, ValueId value, DistributionId distribution) {
    Cost best = table_.cost(value, original(holdings, value).distribution, distribution);
    for (const Holding& holding : holdings) {
      if (holding.value != value || !holding.is_copy) continue;
      if (holding.distribution == distribution) return {};
      if (!table_[holding.distribution].has_windows())
        best = std::min(best, table_.cost(value, holding.distribution, distribution));
    }
    if (best.bytes > 0) holdings.push_back({value, true, distribution, 0});
    return best;
  }

  double owed(const Holdings& holdings, const Holding& held) const {
    const Sharding& sharding = table_.sharding(held.distribution);
    if (sharding.partial.empty()) return 0;
    const auto is_reduced_copy = [&](const Holding& other) {
      return other.value == held.value && table_.sharding(other.distribution).partial.empty();
    };
    if (std::any_of(holdings.begin(), holdings.end(), is_reduced_copy)) return 0;
    return owed_bytes(completion_.module().type(held.value), sharding);
  }

  // All that an op's choices depend on, but for how its operands are held.
  std::string description_of(const Op& op) {
    std::string text = op.name + to_string(op.attrs);
    for (const AttrOperand& operand : op.attr_operands) text += " " + operand.name;
    for (const ValueId id : op.operands)
      text += id == kNoValue
                  ? " none"
                  : to_string(completion_.module().type(id)) + (completion_.is_weight(id) ? "w" : "");
    for (const ValueId id : op.results) {
      const Sharding* hint = completion_.hint(id);
      text += fmt::format("{} {} {}", to_string(completion_.module().type(id)), completion_.annotation(id),
                          hint != nullptr ? table_.id_of({*hint}) : kNoDistribution);
    }
    return text;
  }

  Choices choices_for(const Op& op, const Holdings& operands) {
    if (op.def->is_structural()) {
      // A `reshard` and some states take their operand as they want it; an output takes it as it is.
      Choice choice;
      for (const Holding& operand : operands) choice.operands.push_back(operand.distribution);
      if (!op.results.empty())
        choice.operands = choice.results = {annotated_or(op.results[0], operands[0].distribution)};
      if (const std::optional<DistributionId> wanted = wanted_by_state(op)) choice.operands = {*wanted};
      return {std::make_shared<Choice>(std::move(choice))};
    }
    const Signature signature = signature_of(completion_.module(), op);
    const Rule rule = located(op.location, op.name, [&] { return rule_of(signature); });
    std::vector<Held> held_operands;
    std::vector<Held> held_results;
    for (const Holding& operand : operands) {
      held_operands.push_back(
          {operand.value == kNoValue ? nullptr : &table_.sharding(operand.distribution), operand.loose});
    }
    for (size_t i = 0; i < operands.size(); ++i)
      held_operands[i].is_weight = op.operands[i] != kNoValue && completion_.is_weight(op.operands[i]);
    for (const ValueId result : op.results) {
      const DistributionId annotation = completion_.annotation(result);
      held_results.push_back(annotation == kNoDistribution ? Held{.hint = completion_.hint(result)}
                                                           : Held{&table_.sharding(annotation)});
    }
    Choices choices;
    for (Candidate& candidate : candidates_for(signature, rule, held_operands, held_results,
                                               completion_.world(), Freedom::SettleConflicts)) {
      choices.push_back(
          std::make_shared<Choice>(completion_.numbered(std::move(candidate.placement), candidate.loose)));
    }
    return choices;
  }

  Path follow(const Path& path, const Op& op, const Choice& choice) {
    Path next = path;
    next.cost += choice.cost;
    for (size_t i = 0; i < op.operands.size(); ++i) {
      if (op.operands[i] == kNoValue) continue;
      Cost move = obtain(next.holdings, op.operands[i], choice.operands[i]);
      move.bytes *= share_paid_by(op);
      next.cost += move;
    }
    for (const AttrOperand& operand : op.attr_operands) {
      next.cost += obtain(next.holdings, operand.value, completion_.everywhere(operand.value));
    }
    if (op.results.empty() && !op.operands.empty() && !wanted_by_state(op)) {
      for (const ValueId output : op.operands)
        next.cost.bytes += owed(next.holdings, original(next.holdings, output));
    }
    for (size_t i = 0; i < op.results.size(); ++i) {
      const ValueId result = op.results[i];
      const DistributionId annotation = completion_.annotation(result);
      if (annotation == kNoDistribution) {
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
    for (const ValueId result : op.results)
      completion_.distributions[result] = completion_.annotation(result);
    keep_cheapest(successors, is_settled(op) ? 1 : kBeamWidth);

    // With one path left its choices are final.
    if (paths_.size() == 1) decide();
    set_aside();
  }

  // An earlier completion has judged this op by what follows it.
  bool is_settled(const Op& op) const {
    const auto is_derived = [&](ValueId id) {
      const Value& value = completion_.module().value(id);
      return value.sharding && value.derived && value.micro_batch >= 0;
    };
    return !op.results.empty() && std::ranges::all_of(op.results, is_derived);
  }

  // What all paths hold alike is kept apart until it is read, since a backward pass keeps thousands of values
  // alive.
  void set_aside() {
    const Holdings first = paths_[0].holdings;
    for (auto at = first.begin(); at != first.end();) {
      const ValueId value = at->value;
      const auto of_value = [&](auto& holdings) {
        return std::pair(std::ranges::lower_bound(holdings, value, {}, &Holding::value),
                         std::ranges::upper_bound(holdings, value, {}, &Holding::value));
      };
      const auto own = of_value(first);
      at = own.second;
      const auto holds_the_same = [&](const Path& path) {
        const auto [begin, end] = of_value(path.holdings);
        return std::equal(begin, end, own.first, own.second);
      };
      if (!std::ranges::all_of(paths_, holds_the_same)) continue;
      agreed_[value].assign(own.first, own.second);
      for (Path& path : paths_) {
        const auto [begin, end] = of_value(path.holdings);
        path.holdings.erase(begin, end);
      }
    }
  }

  void take_up(const Op& op) {
    for (const ValueId id : op.inputs()) {
      const auto found = agreed_.extract(id);
      for (size_t i = 0; found && i < paths_.size(); ++i) {
        Holdings& holdings = paths_[i].holdings;
        holdings.insert(std::ranges::lower_bound(holdings, id, {}, &Holding::value), found.mapped().begin(),
                        found.mapped().end());
      }
    }
  }

  // A path is ranked with the reductions that it has put off.
  void keep_cheapest(const std::map<Holdings, Successor>& successors, size_t width) {
    std::vector<std::pair<Cost, const std::pair<const Holdings, Successor>*>> ranked;
    for (const auto& entry : successors) {
      Cost rank = entry.second.cost;
      for (const Holding& holding : entry.first)
        rank.bytes += holding.is_copy ? 0 : owed(entry.first, holding);
      ranked.emplace_back(rank, &entry);
    }
    std::stable_sort(ranked.begin(), ranked.end(),
                     [](const auto& a, const auto& b) { return a.first < b.first; });
    ranked.resize(std::min(ranked.size(), width));
    paths_.clear();
    for (const auto& [rank, entry] : ranked) {
      paths_.push_back({entry->first, entry->second.cost, static_cast<int>(steps_.size())});
      steps_.push_back(entry->second.step);
    }
  }

  // Writes the cheapest path into the completion, and goes on from it alone.
  void decide() {
    paths_.resize(1);
    for (int at = paths_[0].last_step; at >= 0; at = steps_[at].previous) {
      const Op& op = *steps_[at].op;
      const Choice& choice = completion_.choices[&op] = *steps_[at].choice;
      for (size_t i = 0; i < op.results.size(); ++i) {
        completion_.distributions[op.results[i]] = annotated_or(op.results[i], choice.results[i]);
      }
    }
    paths_[0].last_step = -1;
    steps_.clear();
  }

  // The distribution for a value that either of two others becomes. It stays partial only if
  // `may_be_partial`.
  DistributionId merged(ValueId value, ValueId preferred, ValueId other, bool may_be_partial) {
    if (!completion_.module().type(value).is_static()) return completion_.everywhere(value);
    const bool says_nothing = completion_.distributions[preferred] == completion_.everywhere(preferred);
    const DistributionId distribution = completion_.distributions[says_nothing ? other : preferred];
    return annotated_or(value, may_be_partial ? distribution : completion_.without_partial(distribution));
  }

  Cost handover(const Op& op, const Op& parent) {
    Cost cost;
    const std::vector<DistributionId> needs = control_flow_needs(op, parent, completion_);
    for (size_t i = 0; i < needs.size(); ++i)
      cost += table_.cost(op.operands[i], completion_.distributions[op.operands[i]], needs[i]);
    return cost;
  }

  Cost search_branches(const Op& op) {
    const Op& then_yield = op.regions[0].ops.back();
    const Op& else_yield = op.regions[1].ops.back();
    Cost cost = search_block(op.regions[0], completion_);
    cost += search_block(op.regions[1], completion_);
    for (size_t i = 0; i < op.results.size(); ++i) {
      completion_.distributions[op.results[i]] =
          merged(op.results[i], then_yield.operands[i], else_yield.operands[i], true);
    }
    return cost + handover(op, op) + handover(then_yield, op) + handover(else_yield, op);
  }

  // Tries carrying each value as it enters the loop, and as the body leaves it, reduced or still partial.
  Cost search_loop(const Op& op) {
    const Block& body = op.regions[0];
    const auto carried_like = [&](const Values& preferred, bool may_be_partial) {
      std::vector<DistributionId> carried;
      for (size_t i = 0; i < op.results.size(); ++i) {
        carried.push_back(annotated_or(
            body.arguments[i], merged(op.results[i], preferred[i + 1], op.operands[i + 1], may_be_partial)));
      }
      return carried;
    };
    std::vector<DistributionId> best = carried_like(op.operands, false);
    std::vector<DistributionId> searched = best;
    Cost lowest = search_loop_body(op, best, completion_);
    const Values& yielded = body.ops.back().operands;
    for (const std::vector<DistributionId>& carried :
         {carried_like(yielded, false), carried_like(yielded, true)}) {
      if (carried == searched || !completion_.may_retry(op)) continue;
      const Cost cost = search_loop_body(op, searched = carried, completion_);
      if (cost < lowest) std::tie(lowest, best) = std::tie(cost, carried);
    }
    if (best != searched) search_loop_body(op, best, completion_);
    return lowest + handover(op, op);
  }

  const Block& block_;
  Completion& completion_;
  DistributionTable& table_;
  std::unordered_map<ValueId, size_t> last_reader_;
  std::map<std::string, const Op*> states_;
  std::unordered_set<ValueId> stepped_;
  size_t position_ = 0;
  std::vector<Path> paths_;  // cheapest first
  std::unordered_map<ValueId, Holdings> agreed_;
  std::vector<Step> steps_;
  // A model's layers repeat. The holdings are of no value in particular.
  std::unordered_map<std::string, std::map<Holdings, Choices>> known_choices_;
};

}  // namespace

Completion::Completion(Module& module)
    : distributions(module.values.size(), kNoDistribution),
      module_(module),
      world_(world_mesh(module)),
      table_(module),
      hints_(find_hints(module)),
      stored_(find_stored_values(module)) {
  for (const Value& value : module.values) {
    annotations_.push_back(value.sharding ? table_.id_of({*value.sharding}) : kNoDistribution);
  }
}

bool Completion::may_retry(const Op& loop) const { return loop_levels(loop) <= kLoopLevelsRetried; }

DistributionId Completion::everywhere(ValueId value) {
  return table_.id_of({Sharding::replicated(world_, module_.type(value).rank())});
}

DistributionId Completion::without_partial(DistributionId distribution) {
  return table_.id_of({table_.sharding(distribution).without_partial()});
}

Choice Completion::numbered(Placement placement, AxisMask loose) {
  Choice choice{.strategy = std::move(placement.strategy), .loose = loose, .cost = placement.cost};
  for (const Distribution& distribution : placement.operands)
    choice.operands.push_back(distribution.sharding.mesh ? table_.id_of(distribution) : kNoDistribution);
  for (Sharding& sharding : placement.results) choice.results.push_back(table_.id_of({std::move(sharding)}));
  return choice;
}

Cost search_block(const Block& block, Completion& completion) { return Search(block, completion).run(); }

Cost search_loop_body(const Op& loop, const std::vector<DistributionId>& carried, Completion& completion) {
  const Block& body = loop.regions[0];
  for (size_t i = 0; i < carried.size(); ++i)
    completion.distributions[body.arguments[i]] = completion.distributions[loop.results[i]] = carried[i];
  Cost cost = search_block(body, completion);
  const Op& yield = body.ops.back();
  const std::vector<DistributionId> needs = control_flow_needs(yield, loop, completion);
  for (size_t i = 0; i < needs.size(); ++i) {
    cost += completion.table().cost(yield.operands[i], completion.distributions[yield.operands[i]], needs[i]);
  }
  return cost;
}

std::vector<DistributionId> control_flow_needs(const Op& op, const Op& parent, Completion& completion) {
  std::vector<DistributionId> needs;
  // Every rank must take the same way.
  if (!op.is(OpKind::Yield) || parent.is(OpKind::While))
    needs.push_back(completion.everywhere(op.operands[0]));
  if (op.is(OpKind::If)) return needs;
  for (const ValueId carried : parent.is(OpKind::While) ? parent.regions[0].arguments : parent.results) {
    needs.push_back(completion.distributions[carried]);
  }
  return needs;
}

}  // namespace pirogue
