// Makes every move an op, so that each op finds its operands laid out as it needs them.

#include <algorithm>

#include "passes/expansion.h"
#include "passes/load_time.h"
#include "passes/pass.h"
#include "passes/spmd/candidates.h"
#include "passes/spmd/copies.h"
#include "passes/spmd/widen_partials.h"

namespace pirogue {
namespace {

// How one op will run.
struct Decision {
  std::vector<DistributionId> operands;
  std::vector<DistributionId> results;  // as the op gives them
  std::optional<Strategy> strategy;
};

class ReshardInserter {
 public:
  explicit ReshardInserter(Module& module)
      : module_(module),
        world_(world_mesh(module)),
        table_(module),
        copies_(module, table_),
        stored_(find_stored_values(module)) {}

  void run() {
    decide_block(module_.body, nullptr);
    rebuild(module_.body);
  }

 private:
  DistributionId everywhere(ValueId value) {
    return table_.id_of({Sharding::replicated(world_, module_.type(value).rank())});
  }

  // All decisions come first, so that a move can be shared with readers further on.
  void decide_block(const Block& block, const Op* parent) {
    for (const Op& op : block.ops) {
      for (const ValueId result : op.results) require_sharding(op, result);
      for (const Block& region : op.regions) {
        for (const ValueId argument : region.arguments) require_sharding(op, argument);
        decide_block(region, &op);
      }
      const Decision& decision = decisions_[&op] = op.def->is_structural()
                                                       ? Decision{structural_needs(op, parent)}
                                                       : cheapest_decision(op, Freedom::SettleConflicts);
      // A branch that may not be taken is no reason to move more before it.
      for (size_t i = 0; parent == nullptr && i < op.operands.size(); ++i) {
        if (op.operands[i] != kNoValue) copies_.expect(op.operands[i], decision.operands[i]);
      }
    }
  }

  void require_sharding(const Op& op, ValueId value) const {
    if (module_.value(value).sharding) return;
    fail_at(op.location, "%{} has no sharding: run complete-sharding first", module_.value(value).name);
  }

  std::vector<DistributionId> structural_needs(const Op& op, const Op* parent) {
    if (op.is(OpKind::State)) states_[op.attrs.string("name")] = op.results[0];
    if (op.is(OpKind::SetState)) return {copies_.distribution_of(states_.at(op.attrs.string("name")))};
    if (op.is(OpKind::Fetch)) return {copies_.distribution_of(op.operands[0])};
    if (op.is(OpKind::FetchWindow) || op.is(OpKind::SendRows))
      fail_at(op.location, "run canonicalize before sharding a program again");
    if (op.is(OpKind::Reshard)) return {copies_.distribution_of(op.results[0])};
    std::vector<DistributionId> needs;
    if (op.operands.empty()) return needs;
    const Op& owner = op.is(OpKind::Yield) ? *parent : op;
    if (!op.is(OpKind::Yield) || owner.is(OpKind::While)) needs.push_back(everywhere(op.operands[0]));
    for (size_t i = 0; needs.size() < op.operands.size(); ++i)
      needs.push_back(copies_.distribution_of(owner.results[i]));
    return needs;
  }

  std::vector<Held> held(const Values& values) const {
    std::vector<Held> held;
    for (const ValueId id : values) {
      held.push_back({id != kNoValue && module_.value(id).sharding ? &*module_.value(id).sharding : nullptr});
      held.back().is_weight = held.back().sharding != nullptr && id < std::ssize(stored_) && stored_[id];
    }
    return held;
  }

  Decision cheapest_decision(const Op& op, Freedom freedom) {
    const Signature signature = signature_of(module_, op);
    const Rule rule = rule_of(signature);
    // A result that completion gave its sharding must come out that way: later choices count on it.
    std::optional<std::pair<bool, Cost>> lowest;
    Decision best;
    for (Candidate& candidate :
         candidates_for(signature, rule, held(op.operands), held(op.results), world_, freedom)) {
      Placement& placement = candidate.placement;
      if (!placement.strategy.splits_a(FactorKind::Windowed, rule)) drop_needless_windows(op, placement);
      Decision decision{.strategy = placement.strategy};
      std::pair<bool, Cost> cost{false, placement.cost};
      for (size_t i = 0; i < op.operands.size(); ++i) {
        decision.operands.push_back(op.operands[i] == kNoValue ? kNoDistribution
                                                               : table_.id_of(placement.operands[i]));
        if (op.operands[i] != kNoValue)
          cost.second += copies_.expected_cost(op.operands[i], decision.operands[i]);
      }
      for (size_t i = 0; i < op.results.size(); ++i) {
        const Value& result = module_.value(op.results[i]);
        decision.results.push_back(table_.id_of({placement.results[i]}));
        if (!result.sharding) continue;
        cost.first |= result.derived && *result.sharding != placement.results[i];
        cost.second +=
            table_.cost(op.results[i], decision.results[i], copies_.distribution_of(op.results[i]));
      }
      if (lowest && *lowest <= cost) continue;
      lowest = cost;
      best = std::move(decision);
    }
    return best;
  }

  // Along dims that are not split, a window only saves bytes. With none to save, the op can cut for itself.
  void drop_needless_windows(const Op& op, Placement& placement) {
    const auto has_windows = [](const Distribution& distribution) { return distribution.has_windows(); };
    if (std::none_of(placement.operands.begin(), placement.operands.end(), has_windows)) return;
    for (size_t i = 0; i < op.operands.size(); ++i) {
      if (op.operands[i] == kNoValue) continue;
      if (copies_.expected_cost(op.operands[i], table_.id_of({placement.operands[i].sharding})).bytes > 0)
        return;
    }
    for (Distribution& distribution : placement.operands) distribution.windows.clear();
  }

  void rebuild(Block& block) {
    std::vector<Op> ops = std::move(block.ops);  // the ops stay where `decisions_` knows them
    block.ops.clear();
    const size_t mark = copies_.mark();
    for (Op& op : ops) {
      const Decision& decision = decisions_.at(&op);
      if (op.is(OpKind::Reshard)) {
        copies_.define(op.results[0], op.operands[0], block, op.location);
        continue;
      }
      if (op.is(OpKind::While)) hoist_moves(op, block);
      for (Block& region : op.regions) rebuild(region);
      append(std::move(op), decision, block);
    }
    copies_.forget_since(mark);
  }

  // What a loop reads from outside is moved once, before it.
  void hoist_moves(const Op& loop, Block& block) {
    const Values outside = values_read_by(loop);
    for (const Op& op : loop.regions[0].ops) {
      for (size_t i = 0; i < op.operands.size(); ++i) {
        if (std::find(outside.begin(), outside.end(), op.operands[i]) == outside.end()) continue;
        copies_.obtain(op.operands[i], decisions_.at(&op).operands[i], block, op.location);
      }
    }
  }

  void append(Op op, const Decision& decision, Block& block) {
    for (size_t i = 0; i < op.operands.size(); ++i) {
      if (op.operands[i] != kNoValue)
        op.operands[i] = copies_.obtain(op.operands[i], decision.operands[i], block, op.location);
    }
    for (AttrOperand& operand : op.attr_operands) {
      operand.value = copies_.obtain(operand.value, everywhere(operand.value), block, op.location);
    }
    if (decision.strategy && append_split_normalization(op, *decision.strategy, block)) return;

    const Values wanted = op.results;
    const Location location = op.location;
    for (size_t i = 0; i < decision.results.size(); ++i) {
      const Sharding& produced = table_.sharding(decision.results[i]);
      const Value& result = module_.value(wanted[i]);
      if (result.sharding == produced) continue;
      if (result.sharding)
        op.results[i] = module_.add_value(result.type, result.name + std::string(kAsProduced));
      module_.value(op.results[i]).sharding = produced;
      module_.value(op.results[i]).derived = true;
    }
    const Values produced = op.results;
    block.ops.push_back(std::move(op));
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (produced[i] != wanted[i]) copies_.define(wanted[i], produced[i], block, location);
    }
  }

  // The op then finds the rows for its part of the table where they would be after an all-gather.
  void send_rows(Op& op, const Rule::SentRows& sent, Block& block) {
    ValueId& rows = op.operands[sent.rows];
    Sharding arrived = *module_.value(rows).sharding;
    arrived.dims[0].clear();
    const std::string name = module_.value(rows).name;
    rows = Emitter(module_, block, op.location)
               .emit("send_rows", {rows, op.operands[sent.ids]},
                     {{"table_rows", module_.type(op.results[0]).shape[0]}, {"dims", sent.dims}});
    module_.rename(rows, name);
    module_.value(rows).sharding = std::move(arrived);
    module_.value(rows).derived = true;
  }

  // Writes an op that normalises along a split dim as local work and small reductions. False if the op stays.
  bool append_split_normalization(Op& op, const Strategy& strategy, Block& block) {
    const Rule own_rule = rule_of(signature_of(module_, op));
    const Rule& rule = strategy.rule_within(own_rule);
    if (!strategy.splits_a(FactorKind::Normalized, rule)) return false;
    if (rule.sent_rows) {
      send_rows(op, *rule.sent_rows, block);
      return false;
    }
    Values operands = op.operands;
    for (const AttrOperand& given : op.attr_operands) operands.push_back(given.value);
    std::vector<std::vector<Range>> shards(rule.factors.size());
    for (size_t factor = 0; factor < shards.size(); ++factor) {
      const Axes& axes = strategy.splits[factor];
      for (int shard = 0; shard < shard_count(*strategy.mesh, axes); ++shard) {
        shards[factor].push_back(shard_range(rule.factors[factor].size, *strategy.mesh, axes, shard));
      }
    }
    Block unused;
    std::optional<std::vector<Op>> parts =
        replacement_for(op, Emitter(module_, unused),
                        [&](Emitter& emitter) { return rule.expand_split(emitter, operands, shards); });
    for (const Op& part : parts.value()) {
      // So that a report says whose statistics move: %y.max for a softmax that gives %y.
      for (const ValueId id : part.results) {
        if (!module_.value(id).sharding)
          module_.rename(id, module_.value(op.results[0]).name + "." + part.name);
      }
    }
    for (Op& part : parts.value()) append_part(std::move(part), block);
    return true;
  }

  void append_part(Op part, Block& block) {
    if (part.def->expand != nullptr && !part.def->has(kExpandsLate)) {
      Block unused;
      std::optional<std::vector<Op>> parts =
          replacement_for(part, Emitter(module_, unused), [&](Emitter& emitter) {
            return part.def->expand(emitter, signature_of(module_, part), part.operands);
          });
      if (parts) {
        for (Op& inner : *parts) append_part(std::move(inner), block);
        return;
      }
    }
    const Decision decision = cheapest_decision(part, Freedom::KeepSplits);
    append(std::move(part), decision, block);
  }

  Module& module_;
  MeshRef world_;
  DistributionTable table_;
  Copies copies_;
  std::vector<bool> stored_;

  std::unordered_map<const Op*, Decision> decisions_;
  std::map<std::string, ValueId> states_;
};

}  // namespace

void insert_reshard(Module& module, const PassContext& context) {
  if (module.meshes.empty()) return;
  ReshardInserter(module).run();
  // A 16-bit precision asks for partial sums to travel in 16 bits.
  if (!context.half_type()) widen_partials(module);
  remove_dead_ops(module);
}

}  // namespace pirogue
