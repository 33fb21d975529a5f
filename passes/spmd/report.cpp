#include "passes/spmd/report.h"

#include <algorithm>
#include <deque>
#include <unordered_set>

#include "ir/rule.h"
#include "passes/spmd/copies.h"
#include "passes/spmd/moves.h"

namespace pirogue {
namespace {

constexpr size_t kMostCauses = 3;

class Reporter {
 public:
  explicit Reporter(const Module& module)
      : module_(module), producers_(module.values.size()), readers_(module.values.size()) {
    walk(module.body, [&](const Op& op) {
      for (const ValueId input : op.inputs()) readers_[input].push_back(&op);
      for (const ValueId result : op.results) producers_[result] = &op;
    });
  }

  void report(const Block& block, bool nested, std::vector<MoveReport>& reports) const {
    for (const Op& op : block.ops) {
      for (const Block& region : op.regions) report(region, true, reports);
      if (!is_move(op) || !module_.type(op.results[0]).is_static()) continue;
      if (!module_.value(op.operands[0]).sharding || !module_.value(op.results[0]).sharding) continue;
      const Move move = move_of(module_, op);
      if (!move.communicates()) continue;
      reports.push_back(describe(op, move));
      reports.back().repeats = nested;
    }
  }

 private:
  MoveReport describe(const Op& op, const Move& move) const {
    MoveReport report{.kind = std::string(move.kind()),
                      .location = op.location,
                      .type = module_.type(op.results[0]),
                      .from = move.from(),
                      .to = move.to().sharding};
    for (const int axis : move.moving_axes()) report.axes.push_back(move.from().mesh->axes()[axis].name);
    report.bytes_received.resize(module_.rank_count());
    const std::vector<int64_t> received = move.received_elements();
    for (size_t position = 0; position < received.size(); ++position) {
      report.bytes_received[report.to.mesh->ranks()[position]] =
          received[position] * static_cast<int64_t>(byte_size(report.type.dtype));
    }
    const ValueId source = source_of(op);
    report.value = module_.value(source).name;
    const bool as_produced = report.value.ends_with(kAsProduced);
    if (as_produced) report.value.resize(report.value.size() - kAsProduced.size());

    const ValueId arrival = arrival_of(op);
    const std::string wanted = to_string(*module_.value(arrival).sharding);
    const Op* cause = as_produced ? producers_[source] : nullptr;
    if (!module_.value(arrival).derived || readers_[arrival].empty()) {
      report.reason = fmt::format("%{} is annotated {}", module_.value(arrival).name, wanted);
    } else {
      cause = readers_[arrival][0];
      const bool windowed = producers_[arrival]->name == "fetch_window";
      report.reason = fmt::format("{} needs {}{}", cause->name, windowed ? "a window of " : "", wanted);
    }
    report.reason += fmt::format(", and %{} is {}", report.value, to_string(*module_.value(source).sharding));
    if (cause == nullptr) cause = &op;
    report.consumer = cause->name + (cause->attrs.empty() ? "" : " " + to_string(cause->attrs));
    if (cause->def->rule != nullptr) report.factors = to_string(rule_of(signature_of(module_, *cause)));
    report.causes = annotations_near(source);
    return report;
  }

  // A route may have several legs. These give its first and its last value.
  ValueId source_of(const Op& op) const {
    const ValueId source = op.operands[0];
    const Op* producer = producers_[source];
    return producer != nullptr && is_move(*producer) && module_.value(source).derived ? source_of(*producer)
                                                                                      : source;
  }

  ValueId arrival_of(const Op& op) const {
    const ValueId result = op.results[0];
    const bool goes_on =
        module_.value(result).derived && !readers_[result].empty() && is_move(*readers_[result][0]);
    return goes_on ? arrival_of(*readers_[result][0]) : result;
  }

  // The annotations that the fewest ops separate from `start`. Their influence ends at another annotation.
  Strings annotations_near(ValueId start) const {
    Strings causes;
    std::deque<ValueId> frontier = {start};
    std::unordered_set<ValueId> seen = {start};
    const auto visit = [&](const Op& op) {
      for (const Values& values : {op.inputs(), op.results}) {
        for (const ValueId id : values) {
          if (seen.insert(id).second) frontier.push_back(id);
        }
      }
    };
    for (; !frontier.empty() && causes.size() < kMostCauses; frontier.pop_front()) {
      const ValueId id = frontier.front();
      const Value& value = module_.value(id);
      if (value.sharding && !value.derived) {
        const Location where = producers_[id] != nullptr ? producers_[id]->location : module_.source;
        causes.push_back(fmt::format("%{} {} at {}", value.name, to_string(*value.sharding), where));
        if (id != start) continue;
      }
      if (producers_[id] != nullptr) visit(*producers_[id]);
      for (const Op* reader : readers_[id]) visit(*reader);
    }
    return causes;
  }

  const Module& module_;
  std::vector<const Op*> producers_;
  std::vector<std::vector<const Op*>> readers_;
};

}  // namespace

std::vector<MoveReport> report_moves(const Module& module) {
  std::vector<MoveReport> reports;
  Reporter(module).report(module.body, false, reports);
  return reports;
}

}  // namespace pirogue
