// Has the backward pass make the values that the schedule names again, so that the forward pass need not keep
// them. A random op draws the same numbers, since its key is a value too.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "ir/schedule.h"
#include "ir/sharding/annotations.h"
#include "passes/load_time.h"
#include "passes/pass.h"
#include "passes/schedule/remaker.h"
#include "passes/train/differentiate.h"

namespace pirogue {
namespace {

// Of the top level, up to the start of the backward pass.
class DropChooser {
 public:
  DropChooser(const Module& module, const DefUse& uses)
      : module_(module),
        ops_(module.body.ops),
        uses_(uses),
        end_(static_cast<int>(start_of_backward_pass(module))),
        may_drop_(module.values.size()),
        dropped_(module.values.size()) {
    std::vector<bool> from_weights = find_load_time_values(module);
    for (int place = 0; place < end_; ++place) {
      const Op& op = ops_[place];
      const bool is_weight =
          takes_weight(op) ||
          (!op.def->is_structural() &&
           std::ranges::all_of(uses.reads[place], [&](ValueId id) { return from_weights[id]; }));
      const bool is_pure = (!op.def->is_structural() || op.is(OpKind::Reshard)) && !op.def->has(kHasEffect);
      for (const ValueId id : op.results) {
        from_weights[id] =
            from_weights[id] || is_weight || (op.is(OpKind::Reshard) && from_weights[op.operands[0]]);
        may_drop_[id] = is_pure && !from_weights[id] && module.type(id).is_static() && !leaves_its_stage(id);
      }
    }
  }

  std::vector<bool> run(const Strings& patterns) {
    const SiteIndex index(module_);
    for (const std::string& pattern : patterns) {
      for (const Site& site : index.matching(pattern)) dropped_[site.value] = may_drop_[site.value];
    }
    drop_unnamed_steps();
    keep_checkpoints();
    return std::move(dropped_);
  }

 private:
  // To make it again would hold the other stage up.
  bool leaves_its_stage(ValueId id) const {
    const std::optional<Sharding>& own = module_.value(id).sharding;
    return own && std::ranges::any_of(uses_.readers[id], [&](int reader) {
             const Values& results = ops_[reader].results;
             if (results.empty() || !module_.value(results[0]).sharding) return false;
             return std::ranges::any_of(module_.value(results[0]).sharding->mesh->ranks(),
                                        [&](int rank) { return own->mesh->position_of(rank) < 0; });
           });
  }

  // No pattern could name the values inside an op that was expanded, or a copy in another shape or type.
  void drop_unnamed_steps() {
    for (int place = end_; place-- > 0;) {
      for (const ValueId id : ops_[place].results) {
        const std::vector<int>& readers = uses_.readers[id];
        const auto serves_dropped = [&](int reader) { return reader > end_ || is_remade(ops_[reader]); };
        const bool is_unnamed = module_.value(id).name.find_first_not_of("0123456789.") == std::string::npos;
        if (may_drop_[id] && is_unnamed && !readers.empty() && readers[0] < end_ &&
            std::ranges::all_of(readers, serves_dropped))
          dropped_[id] = true;
      }
    }
    for (int place = 0; place < end_; ++place) {
      const Op& op = ops_[place];
      if (op.def->has(kRearranges) && dropped_[op.operands[0]])
        dropped_[op.results[0]] = may_drop_[op.results[0]];
    }
  }

  bool is_remade(const Op& op) const {
    return std::ranges::any_of(op.results, [&](ValueId id) { return dropped_[id]; });
  }

  int last_remade_reader(ValueId id) const {
    int last = uses_.makers[id];
    for (const int reader : uses_.readers[id])
      last = reader < end_ && is_remade(ops_[reader]) ? reader : last;
    return last;
  }

  // A stretch that is most of the forward pass would be made again all at once, and save nothing. So it is
  // cut where little is alive, into parts that take about as much as what is kept between them.
  void keep_checkpoints() {
    std::vector<double> made(end_ + 1), alive(end_ + 1);  // up to and with each op, and after it
    double all = 0;
    for (int place = 0; place < end_; ++place) {
      for (const ValueId id : ops_[place].results) {
        const auto bytes = static_cast<double>(may_drop_[id] ? module_.type(id).byte_size() : 0);
        const bool is_view = ops_[place].def->has(kView);
        all += is_view ? 0 : bytes;
        if (!dropped_[id]) continue;
        made[place] += is_view ? 0 : bytes;
        alive[place] += bytes;
        alive[last_remade_reader(id)] -= bytes;
      }
    }
    std::partial_sum(made.begin(), made.end(), made.begin());
    std::partial_sum(alive.begin(), alive.end(), alive.begin());
    std::vector<int> cuts;
    for (int first = 1; first < end_; ++first) {
      int last = first;
      while (alive[last] > 0) ++last;
      if (const double bytes = made[last] - made[first - 1]; last > first && bytes > all / 2) {
        std::vector<double> sizes(alive.begin() + first, alive.begin() + last);
        std::ranges::nth_element(sizes, sizes.begin() + std::ssize(sizes) / 8);
        cuts = choose_cuts(made, alive, {first, last}, std::sqrt(bytes * sizes[sizes.size() / 8]));
      }
      first = last;
    }
    Values kept;
    for (ValueId id = 0; id < std::ssize(dropped_); ++id) {
      const auto cut = std::ranges::lower_bound(cuts, uses_.makers[id]);
      if (dropped_[id] && cut != cuts.end() && *cut < last_remade_reader(id)) kept.push_back(id);
    }
    for (const ValueId id : kept) dropped_[id] = false;
  }

  static std::vector<int> choose_cuts(const std::vector<double>& made, const std::vector<double>& alive,
                                      Range ops, double part) {
    std::vector<int> cuts;
    for (auto start = static_cast<int>(ops.begin) - 1; made[ops.end] - made[start] > 1.5 * part;) {
      int best = start + 1;
      while (best + 1 < ops.end && made[best] - made[start] < part / 2) ++best;
      if (best >= ops.end) break;
      for (int place = best; place < ops.end && made[place] - made[start] < 1.5 * part; ++place) {
        if (alive[place] < alive[best] || (alive[place] == alive[best] && made[place] - made[start] <= part))
          best = place;
      }
      cuts.push_back(start = best);
    }
    return cuts;
  }

  const Module& module_;
  const std::vector<Op>& ops_;
  const DefUse& uses_;
  int end_;
  // By value.
  std::vector<bool> may_drop_;
  std::vector<bool> dropped_;
};

}  // namespace

void recompute(Module& module, const PassContext& /*context*/) {
  Schedule schedule = schedule_of(module);
  if (schedule.recompute.empty() || has_gradients_to_take(module)) return;
  const DefUse uses(module);
  const std::vector<bool> dropped = DropChooser(module, uses).run(std::exchange(schedule.recompute, {}));
  Remaker remaker(module, uses);
  for (size_t place = 0; place < module.body.ops.size(); ++place) {
    remaker.append(place);
    for (ValueId id = 0; module.body.ops[place].is(OpKind::Schedule) && id < std::ssize(dropped); ++id) {
      if (dropped[id]) remaker.drop(id);
    }
  }
  remaker.finish();
  set_schedule(module, schedule);
}

}  // namespace pirogue
