#include "passes/auto/stage_cuts.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <set>

#include "passes/auto/cost_model.h"
#include "passes/auto/plan_lines.h"
#include "passes/load_time.h"
#include "passes/schedule/def_use.h"

namespace pirogue {
namespace {

// Names that differ in one digit, and have one sharding, share a line.
std::vector<Annotation> as_lines(const std::vector<std::pair<std::string, Sharding>>& named,
                                 const Location& location) {
  std::vector<Annotation> lines;
  std::map<std::string, std::pair<size_t, std::string>> by_rest;  // the line, and its digits
  for (const auto& [name, sharding] : named) {
    const std::string pattern = literal_pattern(name);
    const size_t first = pattern.find_first_of("0123456789");
    if (first == std::string::npos) {
      lines.push_back({pattern, sharding, location});
      continue;
    }
    const size_t last = std::min(pattern.find_first_not_of("0123456789", first), pattern.size()) - 1;
    const std::string before = pattern.substr(0, last), after = pattern.substr(last + 1);
    const auto [entry, is_new] =
        by_rest.try_emplace(fmt::format("{}\n{}\n{}", before, after, to_string(sharding)), lines.size(), "");
    const std::string& digits = entry->second.second += pattern[last];
    if (is_new) lines.push_back({pattern, sharding, location});
    if (!is_new) lines[entry->second.first].pattern = fmt::format("{}[{}]{}", before, digits, after);
  }
  return lines;
}

class StageCutter {
 public:
  StageCutter(const Module& module, const Cluster& cluster, double passes)
      : module_(module),
        ops_(module.body.ops),
        uses_(module),
        stored_(find_stored_values(module)),
        homes_(module.values.size(), kNowhere),
        seconds_before_(ops_.size() + 1),
        handover_(ops_.size() + 1) {
    find_homes();
    const CostModel model(module, cluster);
    const Link& link = cluster.ranks_per_host > 0 ? cluster.network : cluster.link;
    for (size_t place = 0; place < ops_.size(); ++place) {
      const Op& op = ops_[place];
      if (!op.def->is_structural()) seconds_before_[home_of(place) + 1] += passes * seconds_of(model, op);
      for (const ValueId id : op.results) {
        if (stored_[id] || op.is(OpKind::Data) || uses_.readers[id].empty()) continue;
        const double seconds = (passes > 1 ? 2 : 1) *
                               largest_part_bytes(module.type(id), {*module.value(id).sharding}) /
                               link.bandwidth;
        size_t first = home_of(place), last = first;
        for (const int reader : uses_.readers[id])
          std::tie(first, last) =
              std::pair(std::min(first, home_of(reader)), std::max(last, home_of(reader)));
        handover_[first + 1] += seconds;
        handover_[last + 1] -= seconds;
      }
    }
    std::partial_sum(seconds_before_.begin(), seconds_before_.end(), seconds_before_.begin());
    std::partial_sum(handover_.begin(), handover_.end(), handover_.begin());
  }

  // The place at which each stage begins.
  std::vector<size_t> cuts(size_t count) const {
    const std::vector<size_t> places = possible_cuts();
    if (places.size() <= count)
      fail_at(
          module_.source,
          "it cannot be cut into {} stages: each needs weights of its own, and there are {} such stretches",
          count, places.size() - 1);
    // By stage and by where it ends: the time of the slowest so far, and where it begins.
    constexpr double kNever = std::numeric_limits<double>::infinity();
    std::vector best(count + 1, std::vector(places.size(), std::pair(kNever, size_t{0})));
    best[0][0].first = 0;
    for (size_t stage = 1; stage <= count; ++stage) {
      for (size_t end = stage; end < places.size(); ++end) {
        for (size_t begin = stage - 1; begin < end; ++begin) {
          const double own = seconds_before_[places[end]] - seconds_before_[places[begin]] +
                             handover_[places[begin]] + handover_[places[end]];
          // The second term makes the cuts cheap where they do not decide the slowest stage.
          best[stage][end] = std::min(
              best[stage][end],
              {std::max(best[stage - 1][begin].first, own) + 1e-3 * handover_[places[begin]], begin});
        }
      }
    }
    std::vector<size_t> begins(count);
    for (size_t stage = count, end = places.size() - 1; stage > 0; --stage)
      begins[stage - 1] = places[end = best[stage][end].second];
    return begins;
  }

  // The values to annotate, each with its stage.
  std::vector<std::pair<ValueId, size_t>> placed(const std::vector<size_t>& begins) const {
    const auto stage_at = [&](size_t place) {
      return static_cast<size_t>(std::ranges::upper_bound(begins, place) - begins.begin()) - 1;
    };
    std::vector<std::pair<ValueId, size_t>> values;
    for (size_t place = 0; place < ops_.size(); ++place) {
      for (const ValueId id : ops_[place].results) {
        const std::vector<int>& readers = uses_.readers[id];
        const Value& value = module_.value(id);
        if (readers.empty() || !value.type.is_static() || !value.sharding->partial.empty()) continue;
        const size_t first_reader = stage_at(readers[0]);
        const bool is_source = ops_[place].def->is_structural() && ops_[place].operands.empty();
        if (homes_[id] != kNowhere && (is_source || !value.derived)) {
          values.emplace_back(id, stage_at(homes_[id]));
        } else if (ops_[place].is(OpKind::Data) ? !value.derived
                                                : !stored_[id] && first_reader > stage_at(place)) {
          values.emplace_back(id,
                              ops_[place].is(OpKind::Data) ? stage_at(home_of(readers[0])) : first_reader);
        }
      }
    }
    return values;
  }

 private:
  static constexpr size_t kNowhere = std::numeric_limits<size_t>::max();

  // A weight belongs where it is first read, and so do its later readers: tied weights are then not sent
  // between stages.
  void find_homes() {
    Values origins(module_.values.size(), kNoValue);
    for (size_t place = 0; place < ops_.size(); ++place) {
      const Op& op = ops_[place];
      const bool makes_weight = !op.results.empty() && stored_[op.results[0]];
      if (op.is(OpKind::Parameter) || op.is(OpKind::State)) origins[op.results[0]] = op.results[0];
      for (const ValueId id : uses_.reads[place]) {
        if (origins[id] == kNoValue || op.is(OpKind::SetState)) continue;
        if (makes_weight) origins[op.results[0]] = origins[id];
        if (!makes_weight) homes_[origins[id]] = std::min(homes_[origins[id]], place);
      }
    }
    for (size_t id = 0; id < origins.size(); ++id)
      homes_[id] = origins[id] == kNoValue ? kNowhere : homes_[origins[id]];
    // What follows such a later reader stays with it, up to the next weight.
    op_homes_.resize(ops_.size());
    for (size_t place = 0; place < ops_.size(); ++place) {
      size_t by_weight = kNowhere, by_operands = 0;
      for (const ValueId id : uses_.reads[place]) {
        by_weight = std::min(by_weight, homes_[id]);
        const auto maker = static_cast<size_t>(uses_.makers[id]);
        if (!stored_[id] && !ops_[maker].operands.empty())
          by_operands = std::max(by_operands, op_homes_[maker] == maker ? place : op_homes_[maker]);
      }
      op_homes_[place] = by_weight != kNowhere ? by_weight : by_operands > 0 ? by_operands : place;
    }
  }

  size_t home_of(size_t place) const { return op_homes_[place]; }

  double seconds_of(const CostModel& model, const Op& op) const {
    LocalShapes local;
    const auto part = [&](ValueId id) {
      return id == kNoValue ? Shape{} : largest_part(module_.type(id).shape, {*module_.value(id).sharding});
    };
    for (const ValueId id : op.operands) local.operands.push_back(part(id));
    for (const ValueId id : op.results) local.results.push_back(part(id));
    const Signature signature = signature_of(module_, op);
    return model.op_seconds(op, signature, rule_of(signature), local);
  }

  // The start, the end, and between each two first readers of weights the last place where least is handed
  // on.
  std::vector<size_t> possible_cuts() const {
    std::set<size_t> firsts(homes_.begin(), homes_.end());
    firsts.erase(kNowhere);
    std::vector<size_t> places = {0};
    for (auto first = firsts.begin(); first != firsts.end() && std::next(first) != firsts.end(); ++first) {
      size_t best = *first + 1;
      for (size_t place = best; place <= *std::next(first); ++place)
        best = handover_[place] <= handover_[best] * (1 + 1e-9) ? place : best;
      places.push_back(best);
    }
    places.push_back(ops_.size());
    return places;
  }

  const Module& module_;
  const std::vector<Op>& ops_;
  DefUse uses_;
  std::vector<bool> stored_;
  std::vector<size_t> homes_;     // by value, of a weight: the place of its first reader
  std::vector<size_t> op_homes_;  // by op: the place whose stage runs it
  // By place.
  std::vector<double> seconds_before_;
  std::vector<double> handover_;  // the seconds to send what is alive just before it
};

}  // namespace

std::vector<Annotation> cut_into_stages(const Module& forward, const Module& original,
                                        const std::vector<MeshRef>& stages, const Cluster& cluster,
                                        double passes) {
  const StageCutter cutter(forward, cluster, passes);
  const PlanLines sites(original);
  std::vector<std::pair<std::string, Sharding>> named;
  for (const auto& [id, stage] :
       cutter.placed(stages.size() == 1 ? std::vector<size_t>{0} : cutter.cuts(stages.size()))) {
    const Value& value = forward.value(id);
    const std::optional<Site> site = sites.site_named(value.name);
    if (!site || original.type(site->value).rank() != value.type.rank()) continue;
    named.emplace_back(value.name, *value.sharding).second.mesh = stages[stage];
  }
  return as_lines(named, original.source);
}

}  // namespace pirogue
