// Starts from the split inputs and weights and the ops after moves, annotates where completion first goes
// another way than the search did, and at last drops the lines that make no difference.

#include "passes/auto/shorten.h"

#include <algorithm>

#include "passes/auto/plan_lines.h"
#include "passes/spmd/copies.h"

namespace pirogue {
namespace {

using Role = Node::Role;
using Groups = std::set<PlanLines::Group>;

// A line that gains less than this is not worth reading.
constexpr double kTolerance = 1.001;
// Each trial runs the passes, so their number is set by the program's size, and never by a clock.
constexpr size_t kNodesTried = 15000;
constexpr size_t kFewestTrials = 6;
constexpr size_t kMostTrials = 200;

size_t trials_for(const ChoiceGraph& graph) {
  // Completion has more to compare with each axis.
  const size_t axes = graph.module().meshes[0]->axes().size();
  const size_t effort = (graph.nodes().size() + 1) * (axes > 2 ? 16 : std::max<size_t>(axes, 1));
  return std::clamp(kNodesTried / effort, kFewestTrials, kMostTrials);
}

std::vector<const Op*> producers_of(const Module& module) {
  std::vector<const Op*> producers(module.values.size());
  walk(module.body, [&](const Op& op) {
    for (const ValueId result : op.results) producers[result] = &op;
    for (const Block& region : op.regions) {
      for (const ValueId argument : region.arguments) producers[argument] = &op;
    }
  });
  return producers;
}

// How the passes have laid a program out, by the names of its values.
class Completed {
 public:
  explicit Completed(Module module) : module_(std::move(module)), producers_(producers_of(module_)) {}

  const Module& module() const { return module_; }

  // As its op gives it. Null if the value is gone.
  const Sharding* given(const std::string& name) const {
    const ValueId id = as_produced(name);
    return id == kNoValue ? nullptr : &*module_.value(id).sharding;
  }

  // As the op that stands for `op` reads it. Null if there is none, as when it has been written as others.
  const Sharding* read(const Op& op, const std::string& name, size_t slot) const {
    const Op* found = nullptr;
    if (op.is(OpKind::Fetch)) {
      for (const Op* fetch : ops_of(module_, OpKind::Fetch)) {
        if (fetch->attrs.string("name") == name) found = fetch;
      }
    } else if (const ValueId id = as_produced(name); id != kNoValue) {
      found = producers_[id];
    }
    const bool is_alike = found != nullptr && found->name == op.name &&
                          found->operands.size() == op.operands.size() && found->operands[slot] != kNoValue;
    return is_alike ? &*module_.value(found->operands[slot]).sharding : nullptr;
  }

 private:
  ValueId as_produced(const std::string& name) const {
    for (const ValueId id : {module_.find_value(name + std::string(kAsProduced)), module_.find_value(name)}) {
      if (id != kNoValue && producers_[id] != nullptr) return id;
    }
    return kNoValue;
  }

  Module module_;
  std::vector<const Op*> producers_;
};

// A sharding that the search has chosen, at a site that a plan can name.
struct Aim {
  Site site;
  const Sharding* sharding;
  std::string name;  // of the value, or for a read of the reader
  size_t slot = 0;
};

class Shortener {
 public:
  Shortener(const Problem& problem, const ChoiceGraph& graph, const Solution& solution, double memory_limit)
      : problem_(problem),
        graph_(graph),
        module_(graph.module()),
        solution_(solution),
        most_memory_(std::max(memory_limit, solution.memory)),
        trials_left_(trials_for(graph)),
        lines_(problem.module),
        producers_(producers_of(module_)),
        uses_(count_uses(module_)),
        results_(graph.nodes().size()),
        reads_(graph.nodes().size()) {
    for (size_t node = 0; node < graph.nodes().size(); ++node) find_aims(node);
  }

  ShortPlan run(const PlanOutcome& unplanned) {
    best_outcome_ = unplanned;
    const size_t careful_until = trials_left_ * 2 / 3;
    Groups groups = split_sources();
    add_ops_after_moves(groups);
    while (trials_left_ > 0 && !is_reached()) {
      const Completed completed = attempt(groups);
      if (is_reached() || !add_missing(completed, trials_left_ > careful_until, groups)) break;
    }
    drop_needless();
    return {lines_.annotations(best_), best_outcome_};
  }

 private:
  // A weight is better known by its parameter's name than by that of a cast.
  ValueId origin_of(ValueId weight) const {
    const Op& op = *producers_[weight];
    const bool follows = op.def->has(kElementwise) && op.operands.size() == 1 && uses_[op.operands[0]] == 1;
    return follows ? origin_of(op.operands[0]) : weight;
  }

  // An annotation would keep a constant from being folded into the shapes that it gives.
  std::optional<Site> site_of(ValueId id, const std::string& reader = {}) const {
    const Op& op = *producers_[id];
    if (!module_.type(id).is_static() || (op.operands.empty() && !op.def->is_structural()))
      return std::nullopt;
    const std::optional<Site> site = lines_.site_named(module_.value(id).name, reader);
    if (!site) return std::nullopt;
    const Type& declared = problem_.module.type(site->value);
    const Type& type = module_.type(id);
    const bool is_lowered = declared.dtype == DType::F32 && type.dtype == problem_.context.half_type();
    const bool agrees = declared.rank() == type.rank() && (declared.dtype == type.dtype || is_lowered) &&
                        declared.kind == type.kind;
    return agrees ? site : std::nullopt;
  }

  void aim(std::vector<Aim>& aims, std::optional<Site> site, DistributionId distribution,
           const std::string& name, size_t slot) {
    // A halo is not a sharding, and the op's results imply it.
    const auto is_halo = [](const std::vector<Window>& by_shard) { return by_shard.size() > 1; };
    const std::vector<std::vector<Window>>& windows = graph_.distributions()[distribution].windows;
    if (!site || std::any_of(windows.begin(), windows.end(), is_halo)) return;
    aims.push_back({*site, &graph_.distributions().sharding(distribution), name, slot});
    lines_.want(*site, *aims.back().sharding);
  }

  void find_aims(size_t index) {
    const Node& node = graph_.nodes()[index];
    const Option& pick = *solution_.picks[index];
    for (size_t slot = 0; slot < node.results.size(); ++slot) {
      const ValueId id = node.role == Role::Weight ? origin_of(node.results[slot]) : node.results[slot];
      if (!module_.value(node.results[slot]).sharding)
        aim(results_[index], site_of(id), pick.results[slot], module_.value(id).name, slot);
    }
    if (node.role != Role::Compute && node.role != Role::Output) return;
    const std::string& name =
        node.role == Role::Output ? node.op->attrs.string("name") : module_.value(node.results[0]).name;
    for (size_t slot = 0; slot < node.operands.size() && !name.empty(); ++slot) {
      const ValueId id = node.operands[slot];
      // One line cannot ask for a value in two ways.
      const auto differs = [&](size_t other) {
        return node.operands[other] == id && pick.operands[other] != pick.operands[slot];
      };
      bool is_clear = id != kNoValue;
      for (size_t other = 0; other < node.operands.size(); ++other) is_clear &= !differs(other);
      if (is_clear) aim(reads_[index], site_of(id, name), pick.operands[slot], name, slot);
    }
  }

  // Completion can work out the weights that have one long dim, such as biases.
  Groups split_sources() {
    Groups groups;
    for (size_t index = 0; index < results_.size(); ++index) {
      const Node& node = graph_.nodes()[index];
      if (results_[index].empty() || results_[index][0].sharding->is_replicated()) continue;
      const Shape& shape = module_.type(node.results[0]).shape;
      const bool is_matrix =
          std::count_if(shape.begin(), shape.end(), [](int64_t size) { return size > 1; }) > 1;
      if (node.role == Role::Input || (node.role == Role::Weight && is_matrix))
        groups.insert(lines_.group_of(results_[index][0].site));
    }
    return groups;
  }

  // These are where completion would have to choose, and it counts bytes rather than time.
  void add_ops_after_moves(Groups& groups) {
    for (const Flow& flow : graph_.flows()) {
      const DistributionId held = solution_.picks[flow.producer.node]->held[flow.producer.slot];
      for (const Flow::End& reader : flow.readers) {
        const DistributionId need = solution_.picks[reader.node]->operands[reader.slot];
        const Sharding& from = graph_.distributions().sharding(held);
        if (from == graph_.distributions().sharding(need) || from.is_replicated()) continue;
        for (const Aim& aim : results_[reader.node]) groups.insert(lines_.group_of(aim.site));
      }
    }
  }

  std::pair<double, double> shortfall(const PlanOutcome& outcome) const {
    return {std::max(static_cast<double>(outcome.memory) - most_memory_, 0.0), outcome.prediction.seconds()};
  }

  bool is_reached() const {
    return shortfall(best_outcome_) <= std::pair(0.0, kTolerance * solution_.seconds);
  }

  Module sharded_with(const Groups& groups) {
    ++trials_made_;
    if (problem_.on_step) problem_.on_step(fmt::format("shortening the plan, trial {}", trials_made_));
    return problem_.sharded(lines_.annotations(groups));
  }

  Completed attempt(const Groups& groups) {
    --trials_left_;
    Completed completed(sharded_with(groups));
    const PlanOutcome outcome = outcome_of(completed.module(), problem_.cluster);
    if (shortfall(outcome) < shortfall(best_outcome_))
      std::tie(best_, best_outcome_) = std::tie(groups, outcome);
    return completed;
  }

  static bool misses(const Sharding* found, const Aim& aim) {
    return found != nullptr && *found != *aim.sharding;
  }

  // Adds the lines for the nodes that went astray, and returns whether there were any. If `is_careful`, it
  // leaves out those that may only have followed an earlier one.
  bool add_missing(const Completed& completed, bool is_careful, Groups& groups) {
    const Groups before = groups;
    const auto add = [&](const Aim& aim) {
      const PlanLines::Group group = lines_.group_of(aim.site);
      groups.insert(group);
      return !before.contains(group);
    };
    std::vector<bool> is_astray(module_.values.size());
    std::map<ValueId, const Aim*> stray_weights;
    for (size_t index = 0; index < results_.size(); ++index) {
      const Node& node = graph_.nodes()[index];
      const auto is_missed = [&](const Aim& aim) { return misses(completed.given(aim.name), aim); };
      const bool is_off = std::any_of(results_[index].begin(), results_[index].end(), is_missed);
      if (node.role == Role::Weight) {
        if (is_off) stray_weights[node.results[0]] = &results_[index].front();
        continue;
      }
      const auto leads_astray = [&](ValueId id) { return id != kNoValue && is_astray[id]; };
      const bool follows =
          is_careful && std::any_of(node.operands.begin(), node.operands.end(), leads_astray);
      bool is_new = false;
      for (const Aim& aim : results_[index]) is_new |= !follows && is_off && add(aim);
      // With its results as they should be, an op may still take its operands in another way.
      for (size_t i = 0; i < reads_[index].size() && !follows && !is_new; ++i) {
        const Aim& aim = reads_[index][i];
        const Sharding* found = completed.read(*node.op, aim.name, aim.slot);
        if (found == nullptr ? !is_off : !misses(found, aim)) continue;
        const auto weight = stray_weights.find(node.operands[aim.slot]);
        is_new = (weight != stray_weights.end() && add(*weight->second)) || add(aim);
        for (const Aim& result : results_[index]) add(result);
      }
      for (const ValueId id : node.results)
        is_astray[id] = (is_new && is_off) || (follows && (is_off || results_[index].empty()));
    }
    for (const auto& weight : groups == before ? stray_weights : decltype(stray_weights){})
      add(*weight.second);
    return groups != before;
  }

  // The latest first, and two at a time if the trials would not go round.
  void drop_needless() {
    if (best_.size() < 2 || best_.size() > 2 * trials_left_) return;
    const std::vector<PlanLines::Group> order(best_.rbegin(), best_.rend());
    const size_t at_once = (order.size() + trials_left_ - 1) / trials_left_;
    std::pair<double, double> allowed = shortfall(best_outcome_);
    allowed.second *= kTolerance;
    for (size_t first = 0; first < order.size(); first += at_once) {
      Groups fewer = best_;
      for (size_t i = first; i < std::min(first + at_once, order.size()); ++i) fewer.erase(order[i]);
      const PlanOutcome outcome = outcome_of(sharded_with(fewer), problem_.cluster);
      if (shortfall(outcome) <= allowed) std::tie(best_, best_outcome_) = std::tie(fewer, outcome);
    }
  }

  const Problem& problem_;
  const ChoiceGraph& graph_;
  const Module& module_;  // specialized
  const Solution& solution_;
  double most_memory_;
  size_t trials_left_;
  size_t trials_made_ = 0;
  PlanLines lines_;
  std::vector<const Op*> producers_;
  std::vector<int> uses_;
  // By node.
  std::vector<std::vector<Aim>> results_;
  std::vector<std::vector<Aim>> reads_;
  Groups best_;
  PlanOutcome best_outcome_;
};

}  // namespace

ShortPlan shorten(const Problem& problem, const ChoiceGraph& graph, const Solution& solution,
                  const PlanOutcome& unplanned, double memory_limit) {
  return Shortener(problem, graph, solution, memory_limit).run(unplanned);
}

}  // namespace pirogue
