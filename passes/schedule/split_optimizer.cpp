// ZeRO, as shardings. Completion has placed the parameters for the forward pass; this splits their steps
// further, over the axes that split the batch. Stage 2 differs from stage 1 only in where `split-batch` adds
// the gradients up.

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "ir/schedule.h"
#include "ir/sharding/rule.h"
#include "passes/expansion.h"
#include "passes/pass.h"
#include "passes/schedule/def_use.h"
#include "passes/spmd/hints.h"

namespace pirogue {
namespace {

// The names of the axes that split dim 0 of the inputs. Completion's splits count only if the user has given
// none.
std::set<std::string> batch_axes(const Module& module) {
  std::set<std::string> names;
  for (const bool derived : {false, true}) {
    for (const Op* data : ops_of(module, OpKind::Data)) {
      const Value& input = module.value(data->results[0]);
      if (input.derived != derived || input.type.rank() == 0 || (derived && !names.empty())) continue;
      for (const int axis : input.sharding->dims[0]) names.insert(input.sharding->mesh->axes()[axis].name);
    }
  }
  return names;
}

class OptimizerSplitter {
 public:
  OptimizerSplitter(Module& module, int stage)
      : module_(module), ops_(module.body.ops), uses_(module), axes_(batch_axes(module)), stage_(stage) {}

  void run() {
    for (const Op& op : ops_) {
      const auto is_state = [&](ValueId id) { return maker(id).is(OpKind::State); };
      if (op.def->has(kOptimizer) &&
          std::all_of(op.operands.begin(), op.operands.begin() + op.def->updated_operands, is_state))
        split_step(op);
      const bool is_frozen = op.is(OpKind::Parameter) && module_.type(op.results[0]).is_static() &&
                             module_.type(op.results[0]).rank() > 1;
      if (stage_ == 3 && is_frozen) store_split(op.results[0], split_of(op.results[0]));
    }
    for (size_t place = 0; place < ops_.size(); ++place) {
      const bool follows =
          std::ranges::any_of(uses_.reads[place], [&](ValueId id) { return reconsidered_.contains(id); });
      for (const ValueId id : follows && !ops_[place].def->has(kOptimizer) && ops_[place].regions.empty()
                                  ? ops_[place].results
                                  : Values{}) {
        if (module_.value(id).derived) module_.value(id).sharding.reset();
        reconsidered_.insert(id);
      }
    }
    insert_moves();
  }

 private:
  const Op& maker(ValueId id) const { return ops_[uses_.makers[id]]; }

  // Derived shardings lose any split over the batch's axes, and a user's stay as they are.
  Sharding whole_of(ValueId id) const {
    Sharding sharding = *module_.value(id).sharding;
    for (Axes& axes : sharding.dims)
      std::erase_if(axes, [&](int axis) {
        return module_.value(id).derived && axes_.contains(sharding.mesh->axes()[axis].name);
      });
    return sharding;
  }

  // Along the first dim that shares it out about as evenly as any.
  Sharding split_of(ValueId id) const {
    const Sharding whole = whole_of(id);
    const Shape& shape = module_.type(id).shape;
    Sharding best = whole;
    auto least = static_cast<double>(element_count(*local_shape(shape, {whole}, whole.mesh->ranks()[0])));
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      Sharding split = whole;
      for (int axis = 0; axis < std::ssize(whole.mesh->axes()); ++axis) {
        if (axes_.contains(whole.mesh->axes()[axis].name) && whole.dim_of(axis) < 0 &&
            !whole.is_partial(axis))
          split.dims[dim].push_back(axis);
      }
      const auto largest =
          static_cast<double>(element_count(*local_shape(shape, {split}, whole.mesh->ranks()[0])));
      if (largest < 0.95 * least) std::tie(best, least) = std::pair(split, largest);
    }
    return best;
  }

  void wish(ValueId id, const Sharding& sharding) {
    if (module_.value(id).derived) module_.value(id).sharding = sharding;
  }

  void split_step(const Op& step) {
    const ValueId parameter = step.operands[0], gradient = step.operands[step.def->updated_operands];
    const Sharding split = split_of(parameter);
    wish(parameter, whole_of(parameter));
    if (split == *module_.value(parameter).sharding) return;
    for (int i = 1; i < step.def->updated_operands; ++i) wish(step.operands[i], split);
    for (const ValueId id : step.results) wish(id, split);
    reconsidered_.insert(gradient);
    split_gradient(gradient, split);
    if (stage_ == 3) store_split(parameter, split);
  }

  // Whether it is made of the few rows that some ids name.
  bool is_of_rows(ValueId id) const {
    while (maker(id).def->has(kRearranges) && maker(id).operands.size() == 1) id = maker(id).operands[0];
    if (maker(id).def->rule == nullptr) return false;
    const Rule rule = rule_of(signature_of(module_, maker(id)));
    return rule.alternative && rule.alternative->sent_rows;
  }

  // Whether the op only puts a gradient together from parts, each of which can be reduced as soon as it is
  // made.
  bool assembles(const Op& op) const {
    const auto is_dense = [&](ValueId id) { return !is_of_rows(id); };
    if (op.def->fuses_as == FusesAs::Sum) return std::ranges::count_if(op.operands, is_dense) < 2;
    if (!op.def->has(kRearranges) || op.results.size() != 1 || op.is(OpKind::Reshard)) return false;
    int64_t elements = 0;
    for (const ValueId id : op.operands) elements += module_.type(id).size();
    return elements == module_.type(op.results[0]).size();
  }

  // The reduce-scatter follows the op that makes a gradient, which itself stays as completion has it.
  void split_gradient(ValueId id, const Sharding& split) {
    const Op& op = maker(id);
    if (!module_.value(id).derived) return;
    const std::vector<Distribution> parts =
        assembles(op) ? operands_for(module_, op, 0, split) : std::vector<Distribution>{};
    bool all_follow = !parts.empty();
    for (size_t i = 0; i < parts.size(); ++i)
      all_follow &= uses_.readers[op.operands[i]].size() == 1 && !parts[i].has_windows() &&
                    !parts[i].sharding.is_replicated();
    if (all_follow) {
      wish(id, split);
      for (size_t i = 0; i < parts.size(); ++i) split_gradient(op.operands[i], parts[i].sharding);
    } else if (is_of_rows(id)) {
      wish(id, split);
    } else {
      moves_.emplace(id, split);
    }
  }

  // The gather follows any cast, since that may halve its bytes.
  void store_split(ValueId id, const Sharding& split) {
    for (Sharding whole = whole_of(id); whole != split;) {
      module_.value(id).sharding = split;
      std::vector<int> readers = uses_.readers[id];
      std::erase_if(readers, [&](int reader) { return ops_[reader].def->has(kOptimizer); });
      const Op* next = readers.size() == 1 ? &ops_[readers[0]] : nullptr;
      const bool is_cast = next != nullptr && next->def->has(kRearranges) && !next->def->is_structural() &&
                           next->operands.size() == 1 &&
                           module_.type(next->results[0]).shape == module_.type(id).shape &&
                           (next->def->has(kElementwise) || next->def->has(kView)) &&
                           module_.type(next->results[0]).byte_size() <= module_.type(id).byte_size();
      if (!is_cast) return void(moves_.emplace(id, whole));
      id = next->results[0];
      if (!module_.value(id).derived) whole = *module_.value(id).sharding;
    }
  }

  // The readers of each value in `moves_` take it in that sharding. A step takes its parameter as it is
  // stored.
  void insert_moves() {
    std::map<ValueId, ValueId> moved;
    std::vector<Op> ops = std::exchange(module_.body.ops, {});
    const auto redirect = [&](Op& op) {
      for_each_operand(op, [&](ValueId& id) {
        const bool is_stepped = op.def->has(kOptimizer) && &id == op.operands.data();
        if (moved.contains(id) && !is_stepped) id = moved.at(id);
      });
    };
    for (Op& op : ops) {
      redirect(op);
      for (Block& region : op.regions) walk(region, redirect);
      module_.body.ops.push_back(op);
      for (const ValueId id : op.results) {
        if (!moves_.contains(id)) continue;
        Value& copy = module_.value(moved[id] = value_like(module_, id, ".moved"));
        copy.sharding = moves_.at(id);
        copy.derived = true;
        module_.body.ops.push_back(forwarding_op("reshard", id, moved[id], op.location));
      }
    }
  }

  Module& module_;
  const std::vector<Op>& ops_;
  DefUse uses_;
  std::set<std::string> axes_;
  int stage_;
  std::map<ValueId, Sharding> moves_;
  std::set<ValueId> reconsidered_;  // the gradients and what follows from them, such as their norm
};

}  // namespace

void split_optimizer(Module& module, const PassContext& context) {
  const int stage = schedule_of(module).zero;
  if (stage == 0 || module.meshes.empty()) return;
  require_shardings(module);
  OptimizerSplitter(module, stage).run();
  complete_sharding(module, context);
}

}  // namespace pirogue
