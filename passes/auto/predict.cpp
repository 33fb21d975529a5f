#include "passes/auto/predict.h"

#include <functional>

#include "passes/pass.h"
#include "passes/schedule/def_use.h"
#include "passes/schedule/stages.h"
#include "passes/spmd/moves.h"

namespace pirogue {
namespace {

class Predictor {
 public:
  Predictor(const Module& module, const Cluster& cluster)
      : module_(module),
        model_(module, cluster),
        parts_(module.values.size()),
        stages_(module),
        once_(stages_.count() + 1),
        each_(once_) {}

  Prediction run() {
    const std::vector<bool> recurs = find_recurring_ops();
    for (size_t place = 0; place < recurs.size(); ++place) {
      prediction_ = {};
      add(module_.body.ops[place], 1);
      const int stage = stages_.of(module_.body.ops[place]) + 1;
      add_to(once_[stage], prediction_, recurs[place] ? 1 - module_.micro_batches.written : 1);
      if (recurs[place]) add_to(each_[stage], prediction_, 1);
    }
    return module_.micro_batches.count > 1 && stages_.is_pipeline()
               ? of_slowest_stage()
               : of_all([](int) { return true; }, 1, module_.micro_batches.count);
  }

 private:
  static void add_to(Prediction& total, const Prediction& part, double times) {
    total.compute_seconds += times * part.compute_seconds;
    total.move_seconds += times * part.move_seconds;
    total.io_seconds += times * part.io_seconds;
  }

  // By op, whether it serves the second micro-batch alone. That one stands for all.
  std::vector<bool> find_recurring_ops() const {
    std::vector<bool> recurs(module_.body.ops.size());
    if (module_.micro_batches.count == 1) return recurs;
    const DefUse uses(module_);
    for (size_t place = recurs.size(); place-- > 0;) {
      const Values& results = module_.body.ops[place].results;
      if (results.empty()) continue;
      const int own = module_.value(results[0]).micro_batch;
      const std::vector<int>& readers = uses.readers[results[0]];
      recurs[place] = own >= 0 ? own % module_.micro_batches.written == 1
                               : !readers.empty() &&
                                     std::ranges::all_of(readers, [&](int reader) { return recurs[reader]; });
    }
    return recurs;
  }

  Prediction of_all(const std::function<bool(int stage)>& counts, double once, double micro_batches) const {
    Prediction total;
    for (int stage = Stages::kNone; stage < stages_.count(); ++stage) {
      if (stage != Stages::kNone && !counts(stage)) continue;
      add_to(total, once_[stage + 1], once);
      add_to(total, each_[stage + 1], micro_batches);
    }
    return total;
  }

  // It waits for one micro-batch to pass through each of the others.
  Prediction of_slowest_stage() const {
    Prediction slowest;
    double one_micro_batch = 0;
    for (int stage = 0; stage < stages_.count(); ++stage) {
      if (stages_.is_shared(stage)) continue;
      Prediction own =
          of_all([&](int other) { return stages_.contains(other, stage); }, 1, module_.micro_batches.count);
      one_micro_batch += each_[stage + 1].seconds();
      own.idle_seconds = -each_[stage + 1].seconds();
      if (own.seconds() > slowest.seconds()) slowest = own;
    }
    slowest.idle_seconds += one_micro_batch;
    return slowest;
  }

  // A program with no mesh has no shardings.
  Sharding sharding_of(ValueId id) const { return module_.value(id).sharding.value_or(Sharding{}); }

  void define(ValueId id, const Distribution& distribution) {
    parts_[id] = largest_part(module_.type(id).shape, distribution);
  }

  void add(const Op& op, double turns) {
    if (is_move(op) && module_.type(op.results[0]).is_static() && !module_.meshes.empty())
      return add_move(op, turns);
    for (const ValueId result : op.results) define(result, {sharding_of(result)});
    for (const Block& region : op.regions) {
      for (const ValueId argument : region.arguments) define(argument, {sharding_of(argument)});
      for (const Op& inner : region.ops) add(inner, turns * assumed_turns(op));
    }
    if (const std::optional<RowMove> rows = row_move_of(module_, op)) {
      prediction_.move_seconds += turns * model_.row_move_seconds(*rows);
    } else if (op.is(OpKind::Data)) {
      prediction_.io_seconds += model_.feed_seconds(module_.type(op.results[0]), sharding_of(op.results[0]));
    } else if (op.is(OpKind::Fetch)) {
      prediction_.io_seconds +=
          model_.fetch_seconds(module_.type(op.operands[0]), sharding_of(op.operands[0]));
    } else if (!op.def->is_structural() && !model_.is_loaded(op.results[0])) {
      prediction_.compute_seconds += turns * op_seconds(op);
    }
  }

  void add_move(const Op& op, double turns) {
    const ValueId result = op.results[0];
    const Move move = move_of(module_, op);
    define(result, move.to());
    if (!model_.is_loaded(result))
      prediction_.move_seconds += turns * model_.move_time(module_.type(result).dtype, move).seconds;
  }

  double op_seconds(const Op& op) const {
    LocalShapes local;
    for (const ValueId id : op.operands) local.operands.push_back(id == kNoValue ? Shape{} : parts_[id]);
    for (const ValueId id : op.results) local.results.push_back(parts_[id]);
    const Signature signature = signature_of(module_, op);
    return model_.op_seconds(op, signature, rule_of(signature), local);
  }

  const Module& module_;
  CostModel model_;
  std::vector<Shape> parts_;  // by value, the largest
  Stages stages_;
  // By stage, after one for the ops that have none: what is done once in a run, and what for each
  // micro-batch.
  std::vector<Prediction> once_;
  std::vector<Prediction> each_;
  Prediction prediction_;  // of the op at hand
};

void add_port(Module& module, const std::string& name, ValueId value) {
  Op op;
  op.name = name;
  op.def = find_op(name);
  (name == "fetch" ? op.operands : op.results) = {value};
  op.attrs = {{"name", module.value(value).name}};
  module.body.ops.push_back(std::move(op));
}

// A program of just that op, whose tensors have the placement's shardings.
Module alone(const CostModel& model, Op op, const Placement& placement) {
  const MeshRef& mesh = placement.strategy.mesh;
  Module module;
  module.meshes = {mesh};
  const auto stand_in = [&](ValueId original, const Sharding& sharding) {
    const ValueId id = module.add_value(model.module().type(original));
    module.value(id).sharding = sharding;
    module.value(id).derived = true;
    return id;
  };
  const auto feed = [&](ValueId& id, const Sharding& sharding) {
    const bool is_loaded = model.is_loaded(id);
    id = stand_in(id, sharding);
    add_port(module, is_loaded ? "parameter" : "data", id);
  };
  for (size_t i = 0; i < op.operands.size(); ++i) {
    if (op.operands[i] != kNoValue) feed(op.operands[i], placement.operands[i].sharding);
  }
  for (AttrOperand& operand : op.attr_operands)
    feed(operand.value, Sharding::replicated(mesh, model.module().type(operand.value).rank()));
  Values read;
  for (size_t i = 0; i < op.results.size(); ++i) {
    const bool is_read = model.is_read(op.results[i]);
    op.results[i] = stand_in(op.results[i], placement.results[i]);
    if (is_read) read.push_back(op.results[i]);
  }
  module.body.ops.push_back(std::move(op));
  for (const ValueId result : read) add_port(module, "fetch", result);
  return module;
}

}  // namespace

Prediction predict(const Module& module, const Cluster& cluster) { return Predictor(module, cluster).run(); }

double placement_seconds(const CostModel& model, const Op& op, const Signature& signature, const Rule& rule,
                         const Placement& placement) {
  // To write a ring out takes time with the square of its ranks.
  constexpr int kMostRanksWrittenOut = 4;
  const Strategy& strategy = placement.strategy;
  const auto& stated = strategy.rule_within(rule).split_cost;
  const bool is_normalized = strategy.splits_a(FactorKind::Normalized, rule);
  if (is_normalized && (!stated || strategy.mesh->size() <= kMostRanksWrittenOut)) {
    // It will be written as other ops, with collectives between them.
    Module module = alone(model, op, placement);
    insert_reshard(module, {});
    const Prediction parts = predict(module, model.cluster());
    return parts.compute_seconds + parts.move_seconds;
  }
  LocalShapes local;
  for (int i = 0; i < signature.operand_count(); ++i) {
    local.operands.push_back(
        signature.has(i) ? largest_part(signature.operand(i).shape, placement.operands[i]) : Shape{});
  }
  for (size_t i = 0; i < signature.results.size(); ++i)
    local.results.push_back(largest_part(signature.results[i].shape, {placement.results[i]}));
  const double seconds = model.op_seconds(op, signature, rule, local);
  if (!is_normalized) return seconds;
  const SplitCost cost = stated(strategy.shard_counts());
  Axes used, normalized;
  for (size_t factor = 0; factor < strategy.splits.size(); ++factor) {
    const Axes& axes = strategy.splits[factor];
    used.insert(used.end(), axes.begin(), axes.end());
    if (strategy.rule_within(rule).factors[factor].kind == FactorKind::Normalized)
      normalized.insert(normalized.end(), axes.begin(), axes.end());
  }
  // The parts of an op that is written out pass through memory, which is taken to double its time.
  return 2 * seconds * cost.rounds + model.transfer_seconds(*strategy.mesh, normalized,
                                                            cost.bytes / shard_count(*strategy.mesh, used),
                                                            cost.exchanges);
}

}  // namespace pirogue
