#include "passes/spmd/report.h"

#include <algorithm>
#include <deque>

#include "ir/sharding/rule.h"
#include "passes/spmd/copies.h"
#include "passes/spmd/moves.h"

namespace pirogue {
namespace {

constexpr size_t kMostCauses = 3;

class Reporter {
 public:
  explicit Reporter(const Module& module)
      : module_(module),
        producers_(module.values.size()),
        readers_(module.values.size()),
        causes_(module.values.size()) {
    walk(module.body, [&](const Op& op) {
      for (const ValueId input : op.inputs()) readers_[input].push_back(&op);
      for (const ValueId result : op.results) producers_[result] = &op;
    });
    spread_annotations();
  }

  void report(const Block& block, bool nested, std::vector<MoveReport>& reports) const {
    for (const Op& op : block.ops) {
      for (const Block& region : op.regions) report(region, true, reports);
      if (const std::optional<RowMove> rows = row_move_of(module_, op)) {
        reports.push_back(describe(op, *rows));
        reports.back().repeats = nested;
      }
      if (!is_move(op) || !module_.type(op.results[0]).is_static()) continue;
      if (!module_.value(op.operands[0]).sharding || !module_.value(op.results[0]).sharding) continue;
      const Move move = move_of(module_, op);
      if (!move.communicates()) continue;
      reports.push_back(describe(op, move));
      reports.back().repeats = nested;
    }
  }

 private:
  MoveReport describe(const Op& op, const RowMove& move) const {
    const std::string& name = module_.value(op.operands[0]).name;
    MoveReport report{.kind = "exchange_rows",
                      .value = name,
                      .location = op.location,
                      .reason = fmt::format("only the rows of %{} that the ids name travel; the bytes are "
                                            "for ids that differ and are spread evenly",
                                            name),
                      .type = module_.type(op.results[0]),
                      .from = move.from,
                      .to = move.to(),
                      .consumer = op.name,
                      .causes = annotations_near(op.operands[0])};
    for (const int axis : move.from.dims[move.axis]) report.axes.push_back(move.from.mesh->axes()[axis].name);
    report.bytes_received.resize(module_.rank_count());
    for (const int rank : move.from.mesh->ranks())
      report.bytes_received[rank] = static_cast<int64_t>(move.expected_bytes());
    return report;
  }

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
    const bool as_produced = producers_[source] != nullptr && report.value.ends_with(kAsProduced);
    if (as_produced) report.value.resize(report.value.size() - kAsProduced.size());

    const ValueId arrival = arrival_of(op);
    const Value& arrived = module_.value(arrival);
    const std::string held = to_string(*module_.value(source).sharding);
    const std::string wanted = to_string(*arrived.sharding);
    const Op* cause = as_produced ? producers_[source] : nullptr;
    if (as_produced) {
      report.reason = fmt::format("%{} is {} {}, but {} gives {}", report.value,
                                  arrived.derived ? "needed as" : "annotated", wanted, cause->name, held);
    } else if (!arrived.derived) {
      report.reason =
          fmt::format("%{} is annotated {}, and %{} is {}", arrived.name, wanted, report.value, held);
    } else if (readers_[arrival].empty()) {
      report.reason = fmt::format("%{} is {}, and is needed as {}", report.value, held, wanted);
    } else {
      cause = readers_[arrival][0];
      report.reason =
          producers_[arrival]->is(OpKind::FetchWindow)
              ? fmt::format("{} reads parts of %{} that other ranks hold, since it is {}", cause->name,
                            report.value, held)
              : fmt::format("{} needs {}, and %{} is {}", cause->name, wanted, report.value, held);
    }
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

  // Gives each value the annotations that the fewest ops separate from it, by spreading them all at once.
  // Their influence ends at another annotation.
  void spread_annotations() {
    std::deque<std::pair<ValueId, ValueId>> frontier;  // a value, and an annotated one that has reached it
    const auto reach = [&](ValueId id, ValueId annotated) {
      Values& causes = causes_[id];
      if (causes.size() == kMostCauses || std::find(causes.begin(), causes.end(), annotated) != causes.end())
        return;
      causes.push_back(annotated);
      if (id == annotated || !is_annotated(id)) frontier.emplace_back(id, annotated);
    };
    for (ValueId id = 0; id < static_cast<ValueId>(causes_.size()); ++id) {
      if (is_annotated(id) && (producers_[id] != nullptr || !readers_[id].empty())) reach(id, id);
    }
    for (; !frontier.empty(); frontier.pop_front()) {
      const auto [id, annotated] = frontier.front();
      std::vector<const Op*> ops = readers_[id];
      if (producers_[id] != nullptr) ops.push_back(producers_[id]);
      for (const Op* op : ops) {
        for (const ValueId input : op->inputs()) reach(input, annotated);
        for (const ValueId result : op->results) reach(result, annotated);
      }
    }
  }

  bool is_annotated(ValueId id) const { return module_.value(id).sharding && !module_.value(id).derived; }

  Strings annotations_near(ValueId start) const {
    Strings causes;
    for (const ValueId id : causes_[start]) {
      const Value& value = module_.value(id);
      const Location where = producers_[id] != nullptr ? producers_[id]->location : module_.source;
      causes.push_back(fmt::format("%{} {} at {}", value.name, to_string(*value.sharding), where));
    }
    return causes;
  }

  const Module& module_;
  std::vector<const Op*> producers_;
  std::vector<std::vector<const Op*>> readers_;
  std::vector<Values> causes_;
};

}  // namespace

std::vector<MoveReport> report_moves(const Module& module) {
  std::vector<MoveReport> reports;
  Reporter(module).report(module.body, false, reports);
  return reports;
}

}  // namespace pirogue
