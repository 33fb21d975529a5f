#include "passes/auto/predict.h"

#include "passes/pass.h"
#include "passes/spmd/moves.h"

namespace pirogue {
namespace {

class Predictor {
 public:
  Predictor(const Module& module, const Cluster& cluster)
      : module_(module), model_(module, cluster), parts_(module.values.size()) {}

  Prediction run() {
    add(module_.body, 1);
    return prediction_;
  }

 private:
  // A program with no mesh has no shardings.
  Sharding sharding_of(ValueId id) const { return module_.value(id).sharding.value_or(Sharding{}); }

  void define(ValueId id, const Distribution& distribution) {
    parts_[id] = largest_part(module_.type(id).shape, distribution);
  }

  void add(const Block& block, double turns) {
    for (const ValueId argument : block.arguments) define(argument, {sharding_of(argument)});
    for (const Op& op : block.ops) {
      if (is_move(op) && module_.type(op.results[0]).is_static() && !module_.meshes.empty()) {
        add_move(op, turns);
        continue;
      }
      for (const ValueId result : op.results) define(result, {sharding_of(result)});
      for (const Block& region : op.regions) add(region, turns * assumed_turns(op));
      if (op.is(OpKind::Data)) {
        prediction_.io_seconds +=
            model_.feed_seconds(module_.type(op.results[0]), sharding_of(op.results[0]));
      } else if (op.is(OpKind::Fetch)) {
        prediction_.io_seconds +=
            model_.fetch_seconds(module_.type(op.operands[0]), sharding_of(op.operands[0]));
      } else if (!op.def->is_structural() && !model_.is_loaded(op.results[0])) {
        prediction_.compute_seconds += turns * op_seconds(op);
      }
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
  Prediction prediction_;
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
  if (placement.strategy.splits_a(FactorKind::Normalized, rule)) {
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
  return model.op_seconds(op, signature, rule, local);
}

}  // namespace pirogue
