#include "passes/spmd/candidates.h"

#include <algorithm>

namespace pirogue {
namespace {

// Where an axis may go, besides to a factor.
constexpr int kUnused = -1;
constexpr int kThrough = -2;

// Beyond this many combinations, the least likely options are dropped.
constexpr double kMostCombinations = 600;
constexpr size_t kMostAxesToPermute = 3;

AxisMask bit(int axis) { return AxisMask{1} << axis; }

AxisMask mask_of(const Axes& axes) {
  AxisMask mask = 0;
  for (const int axis : axes) mask |= bit(axis);
  return mask;
}

AxisMask splitting(const Sharding& sharding) {
  AxisMask mask = 0;
  for (const Axes& axes : sharding.dims) mask |= mask_of(axes);
  return mask;
}

template <class T>
void add_once(std::vector<T>& items, const T& item) {
  if (std::find(items.begin(), items.end(), item) == items.end()) items.push_back(item);
}

// Enumerates an op's strategies on one mesh, from what its tensors say about each axis.
class Enumerator {
 public:
  Enumerator(const Signature& op, const Rule& rule, MeshRef mesh, Freedom freedom)
      : op_(op),
        rule_(rule),
        mesh_(std::move(mesh)),
        freedom_(freedom),
        axes_(mesh_->axes().size()),
        orders_(rule.factors.size()) {}

  // Returns whether there was nothing to settle.
  bool run(const std::vector<Held>& operands, const std::vector<Held>& results,
           std::vector<Candidate>& found) {
    listen(operands, results);
    const size_t before = found.size();
    enumerate(found);
    const auto is_unwished = [&](const Candidate& candidate) {
      return (candidate.loose & wished_ & ~open_) == 0;
    };
    if (std::any_of(found.begin() + static_cast<int64_t>(before), found.end(), is_unwished))
      return open_ == 0;
    // The splits fit each tensor but not all together, as in a reshape with uneven shards.
    open_ = present_;
    may_drop_all_ = true;
    enumerate(found);
    return false;
  }

 private:
  struct AxisVotes {
    std::vector<int> factors;
    std::vector<int> firm_factors;
    int wished_factor = kUnused;
    size_t depth = 0;  // its place among the axes of its factor
  };

  bool on_mesh(const Held& held) const {
    return held.sharding != nullptr && same_mesh(held.sharding->mesh, mesh_);
  }

  void listen(const std::vector<Held>& operands, const std::vector<Held>& results) {
    for (const bool firm : {true, false}) {
      for (size_t i = 0; i < operands.size(); ++i) {
        if (on_mesh(operands[i])) hear_splits(operands[i], rule_.operands[i], firm);
      }
    }
    for (const std::vector<int>& members : rule_.linear)
      set_splits_.push_back(splitting_any(operands, members));
    for (size_t i = 0; i < operands.size(); ++i) {
      if (on_mesh(operands[i])) hear_partial(operands, static_cast<int>(i));
    }
    const AxisMask in_operands = present_;
    if (rule_.spreads) open_ |= present_ & ~firm_;
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i].sharding != nullptr) hear_result(results[i], rule_.results[i], in_operands);
      if (results[i].hint != nullptr) hear_wish(*results[i].hint, rule_.results[i], in_operands);
    }
  }

  // Hears either the firm axes of a tensor or its loose ones.
  void hear_splits(const Held& held, const TensorFactors& dims, bool firm) {
    const AxisMask speaking = splitting(*held.sharding) & (firm ? ~held.loose : held.loose & ~firm_);
    present_ |= speaking;
    AxisMask placed = 0;
    std::vector<Axes> splits = splits_by_factor(*held.sharding, dims, rule_);
    for (int factor = 0; factor < static_cast<int>(splits.size()); ++factor) {
      for (size_t depth = 0; depth < splits[factor].size(); ++depth) {
        const int axis = splits[factor][depth];
        if ((speaking & bit(axis)) == 0) continue;
        placed |= bit(axis);
        add_once(axes_[axis].factors, factor);
        if (firm) add_once(axes_[axis].firm_factors, factor);
        axes_[axis].depth = depth;
        if (axes_[axis].factors.size() > 1) open_ |= bit(axis);
      }
      if ((mask_of(splits[factor]) & speaking) != 0) hear_order(factor, splits[factor], firm);
    }
    if (firm) firm_ |= placed;
    open_ |= speaking & ~placed;
  }

  // Two lists of axes on one factor agree if one starts with the other.
  void hear_order(int factor, const Axes& axes, bool firm) {
    Axes& known = orders_[factor];
    const auto [mine, theirs] = std::mismatch(axes.begin(), axes.end(), known.begin(), known.end());
    if (mine != axes.end() && theirs != known.end()) {
      const AxisMask clashing = mask_of(Axes(mine, axes.end())) | mask_of(Axes(theirs, known.end()));
      open_ |= firm ? clashing : clashing & ~firm_;
    } else if (axes.size() > known.size()) {
      known = axes;
    }
  }

  void hear_partial(const std::vector<Held>& operands, int operand) {
    const Sharding& sharding = *operands[operand].sharding;
    const AxisMask partial = mask_of(sharding.partial);
    present_ |= partial;
    open_ |= partial;
    if (rule_.amplifies) return;
    if (partial == 0 || (sharding.reduction != rule_.linear_over && !rule_.only_moves_data)) return;
    for (size_t set = 0; set < rule_.linear.size(); ++set) {
      const std::vector<int>& members = rule_.linear[set];
      if (!std::binary_search(members.begin(), members.end(), operand)) continue;
      add_once(passages_, {static_cast<int>(set), sharding.reduction});
      // A split operand could be made partial for no bytes, but every rank would then hold all of it.
      may_pass_ |= partial & ~set_splits_[set];
    }
  }

  AxisMask splitting_any(const std::vector<Held>& operands, const std::vector<int>& members) const {
    AxisMask split = 0;
    for (const int member : members) {
      if (member < static_cast<int>(operands.size()) && on_mesh(operands[member]))
        split |= splitting(*operands[member].sharding);
    }
    return split;
  }

  void hear_result(const Held& held, const TensorFactors& dims, AxisMask in_operands) {
    if (!on_mesh(held)) return;
    const AxisMask split = splitting(*held.sharding);
    hear_splits(held, dims, true);
    present_ |= mask_of(held.sharding->partial);
    open_ |= present_ & ~split;
    // Where the operands are whole anyway, normalising on each rank needs no collective.
    for (int axis = 0; axis < static_cast<int>(axes_.size()); ++axis) {
      for (const int factor : axes_[axis].factors) {
        if (rule_.factors[factor].kind == FactorKind::Normalized) open_ |= bit(axis) & ~in_operands;
      }
    }
  }

  // An axis that is in use may move now to where it is wanted later.
  void hear_wish(const Sharding& hint, const TensorFactors& dims, AxisMask in_operands) {
    if (!same_mesh(hint.mesh, mesh_)) return;
    const std::vector<Axes> splits = splits_by_factor(hint, dims, rule_);
    for (int factor = 0; factor < static_cast<int>(splits.size()); ++factor) {
      for (const int axis : splits[factor]) {
        const std::vector<int>& heard = axes_[axis].factors;
        if ((in_operands & bit(axis)) == 0 || std::find(heard.begin(), heard.end(), factor) != heard.end())
          continue;
        axes_[axis].wished_factor = factor;
        wished_ |= bit(axis);
      }
    }
  }

  // Most likely first.
  std::vector<int> options_of(int axis) const {
    std::vector<int> options = axes_[axis].factors;
    if ((open_ & bit(axis)) == 0 || freedom_ == Freedom::KeepSplits) {
      if (options.empty() || may_drop_all_) add_once(options, kUnused);
      if ((wished_ & bit(axis)) != 0) add_once(options, axes_[axis].wished_factor);
      return options;
    }
    options.insert(options.begin() + (options.empty() ? 0 : 1), kUnused);
    if ((may_pass_ & bit(axis)) != 0) options.push_back(kThrough);
    for (int factor = 0; factor < static_cast<int>(rule_.factors.size()); ++factor) {
      if (can_split(rule_.factors[factor]) && rule_.factors[factor].size > 1) add_once(options, factor);
    }
    return options;
  }

  void enumerate(std::vector<Candidate>& found) {
    options_.clear();
    double combinations = 1;
    for (int axis = 0; axis < static_cast<int>(axes_.size()); ++axis) {
      options_.push_back(options_of(axis));
      combinations *= static_cast<double>(options_.back().size());
    }
    while (combinations > kMostCombinations) {
      auto& longest = *std::max_element(options_.begin(), options_.end(),
                                        [](const auto& a, const auto& b) { return a.size() < b.size(); });
      combinations *= 1 - 1 / static_cast<double>(longest.size());
      // `kUnused` always gives a valid strategy, so it goes last.
      longest.erase(longest.end() - (longest.back() == kUnused ? 2 : 1));
    }
    Strategy strategy{mesh_, std::vector<Axes>(rule_.factors.size())};
    assign_axes(0, strategy, 0, found);
  }

  void assign_axes(int axis, Strategy& strategy, AxisMask loose, std::vector<Candidate>& found) const {
    if (axis == static_cast<int>(axes_.size())) {
      Strategy ordered = strategy;
      order_axes(0, ordered, loose, found);
      return;
    }
    for (const int option : options_[axis]) {
      Axes* list = option == kUnused    ? nullptr
                   : option == kThrough ? &strategy.through
                                        : &strategy.splits[option];
      const std::vector<int>& firm = axes_[axis].firm_factors;
      const bool is_loose = option >= 0 && std::find(firm.begin(), firm.end(), option) == firm.end();
      if (list != nullptr) list->push_back(axis);
      assign_axes(axis + 1, strategy, loose | (is_loose ? bit(axis) : 0), found);
      if (list != nullptr) list->pop_back();
    }
  }

  void order_axes(size_t factor, Strategy& strategy, AxisMask loose, std::vector<Candidate>& found) const {
    if (factor == strategy.splits.size()) return finish(strategy, loose, found);
    Axes& axes = strategy.splits[factor];
    if (axes.size() > kMostAxesToPermute || (mask_of(axes) & (open_ | wished_)) == 0) {
      std::sort(axes.begin(), axes.end(),
                [&](int a, int b) { return std::pair(axes_[a].depth, a) < std::pair(axes_[b].depth, b); });
      return order_axes(factor + 1, strategy, loose, found);
    }
    do {
      order_axes(factor + 1, strategy, loose, found);
    } while (std::next_permutation(axes.begin(), axes.end()));
  }

  void finish(Strategy& strategy, AxisMask loose, std::vector<Candidate>& found) const {
    for (size_t i = 0; i < (strategy.through.empty() ? 1 : passages_.size()); ++i) {
      if (!strategy.through.empty()) std::tie(strategy.linear_set, strategy.through_reduction) = passages_[i];
      std::optional<Placement> placement = place(op_, rule_, strategy);
      if (!placement) continue;
      // Where an early move saves nothing, the value stays as it is until it must move.
      if ((loose & wished_ & ~open_) != 0) ++placement->cost.local_moves;
      found.push_back({std::move(*placement), loose});
    }
  }

  const Signature& op_;
  const Rule& rule_;
  MeshRef mesh_;
  Freedom freedom_;
  std::vector<AxisVotes> axes_;
  std::vector<Axes> orders_;  // by factor
  AxisMask present_ = 0;      // named by some tensor
  AxisMask firm_ = 0;         // on a factor by an annotation's doing
  AxisMask open_ = 0;         // to be settled by cost
  AxisMask wished_ = 0;
  AxisMask may_pass_ = 0;
  std::vector<AxisMask> set_splits_;  // by linear set, the axes that split one of its operands
  bool may_drop_all_ = false;
  std::vector<std::pair<int, Reduction>> passages_;  // the linear sets that hold a partial operand
  std::vector<std::vector<int>> options_;            // by axis
};

// The axes that split, or should split, more than one of an op's tensors. Only those call for an alternative
// that has exchanges of its own: where just a table is split, one reduction is quicker, and fits in a CUDA
// graph.
AxisMask shared_axes(const std::vector<Held>& operands, const std::vector<Held>& results,
                     const MeshRef& mesh) {
  std::vector<AxisMask> dims;
  for (const std::vector<Held>* tensors : {&operands, &results}) {
    for (const Held& held : *tensors) {
      const Sharding* sharding = held.sharding != nullptr ? held.sharding : held.hint;
      if (sharding == nullptr || !same_mesh(sharding->mesh, mesh)) continue;
      for (const Axes& axes : sharding->dims) dims.push_back(mask_of(axes));
    }
  }
  AxisMask once = 0, twice = 0, shared = 0;
  for (const AxisMask axes : dims) {
    twice |= once & axes;
    once |= axes;
  }
  // An axis counts too if it splits a dim together with one of those.
  for (const AxisMask axes : dims) shared |= (axes & twice) != 0 ? axes : 0;
  return shared;
}

}  // namespace

std::vector<Candidate> candidates_for(const Signature& op, const Rule& rule,
                                      const std::vector<Held>& operands, const std::vector<Held>& results,
                                      const MeshRef& world, Freedom freedom) {
  std::vector<MeshRef> meshes;
  const auto anchors = [&](const Held& held) {
    return held.is_weight && held.sharding->mesh->size() < world->size();
  };
  const bool is_anchored = std::ranges::any_of(operands, anchors);
  for (const std::vector<Held>* tensors : {&operands, &results}) {
    for (const Held& held : *tensors) {
      if (held.sharding == nullptr || (is_anchored && tensors == &operands && !anchors(held))) continue;
      const MeshRef& mesh = held.sharding->mesh;
      // An operand that every rank holds whole is at home on any mesh.
      if (tensors == &operands && held.sharding->is_replicated() && same_mesh(mesh, world)) continue;
      const auto is_it = [&](const MeshRef& known) { return same_mesh(known, mesh); };
      if (std::none_of(meshes.begin(), meshes.end(), is_it)) meshes.push_back(mesh);
    }
  }
  if (meshes.empty() || !has_fixed_shapes(op)) meshes = {world};
  std::vector<Candidate> found;
  for (const MeshRef& mesh : meshes) {
    const bool agreed = Enumerator(op, rule, mesh, freedom).run(operands, results, found);
    if (agreed || !rule.alternative) continue;
    const size_t first = found.size();
    Enumerator(op, *rule.alternative, mesh, freedom).run(operands, results, found);
    for (size_t i = first; i < found.size(); ++i) found[i].placement.strategy.by_alternative = true;
    if (!rule.alternative->split_cost) continue;
    const AxisMask contested = shared_axes(operands, results, mesh);
    const auto is_uncalled_for = [&](const Candidate& candidate) {
      AxisMask used = 0;
      for (size_t factor = 0; factor < rule.alternative->factors.size(); ++factor) {
        if (rule.alternative->factors[factor].kind == FactorKind::Normalized)
          used |= mask_of(candidate.placement.strategy.splits[factor]);
      }
      for (size_t i = 0; i < operands.size(); ++i) {
        if (operands[i].is_weight && !operands[i].sharding->is_replicated() &&
            candidate.placement.operands[i].sharding != *operands[i].sharding)
          return true;
      }
      return used == 0 || (used & ~contested) != 0;
    };
    found.erase(std::remove_if(found.begin() + static_cast<int64_t>(first), found.end(), is_uncalled_for),
                found.end());
  }
  return found;
}

}  // namespace pirogue
