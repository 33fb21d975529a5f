// Replaces each group of elementwise ops on floats, whose inner results nothing else reads, with one
// `elementwise_chain`. On some targets it also takes in the casts from 16 bits before it, and one to 16 bits
// after it.

#include <algorithm>
#include <map>
#include <set>

#include "ir/ops/elementwise_chain.h"
#include "ir/ops/fused_casts.h"
#include "passes/fuse/support.h"
#include "passes/pass.h"

namespace pirogue {
namespace {

// Places of ops in one block. The last gives the result.
using Group = std::set<size_t>;

struct Steps {
  Values operands;
  std::vector<ChainStep> steps;
};

bool is_cast(const Op& op) { return op.name == "cast"; }

// A cast is no step: the chain computes in f32 whatever it reads and writes.
Steps steps_of(const Block& block, const Group& group) {
  Steps chain;
  std::set<ValueId> known;
  for (const size_t place : group) {
    for (const ValueId id : block.ops[place].operands) {
      if (known.insert(id).second) chain.operands.push_back(id);
    }
    known.insert(block.ops[place].results[0]);
  }
  std::map<ValueId, int> numbers;
  for (const ValueId id : chain.operands) numbers.emplace(id, numbers.size());
  for (const size_t place : group) {
    const Op& op = block.ops[place];
    if (is_cast(op)) {
      numbers[op.results[0]] = numbers.at(op.operands[0]);
      continue;
    }
    numbers[op.results[0]] = static_cast<int>(chain.operands.size() + chain.steps.size());
    ChainStep& step = chain.steps.emplace_back(*as_chain_step(*op.def, op.attrs));
    step.x = numbers.at(op.operands[0]);
    if (op.operands.size() > 1) step.y = numbers.at(op.operands[1]);
  }
  return chain;
}

class Chainer {
 public:
  Chainer(const Module& module, const PassContext& context)
      : module_(module),
        target_(context.target),
        keeps_rounding_(context.keeps_rounding(module)),
        uses_(count_uses(module)),
        at_load_(find_load_time_values(module)) {}

  void run(Block& block) const {
    std::unordered_map<ValueId, size_t> makers;
    for (size_t place = 0; place < block.ops.size(); ++place) {
      for (Block& region : block.ops[place].regions) run(region);
      if (can_join(block.ops[place])) makers[block.ops[place].results[0]] = place;
    }
    for (size_t place = block.ops.size(); place-- > 0;) {
      Op& op = block.ops[place];
      if (op.results.empty() || !makers.contains(op.results[0]) || widens(op)) continue;
      const Group group = group_ending_at(block, place, makers);
      if (group.size() == 1) continue;
      const Steps chain = steps_of(block, group);
      if (chain.steps.empty()) continue;
      const bool casts = chain.steps.size() < group.size();
      for (const size_t member : group) makers.erase(block.ops[member].results[0]);
      // The others now have no reader.
      op.name = "elementwise_chain";
      op.def = find_op(op.name);
      op.operands = chain.operands;
      op.attrs = chain_attrs(chain.steps);
      op.attrs.set("dtype", casts ? std::string(to_string(module_.type(op.results[0]).dtype)) : "");
    }
  }

 private:
  bool widens(const Op& op) const { return is_cast(op) && module_.type(op.results[0]).dtype == DType::F32; }

  bool is_step_or_cast(const Op& op) const {
    if (!is_cast(op)) return as_chain_step(*op.def, op.attrs).has_value();
    return target_.fuses_casts &&
           is_fusable_cast(module_.type(op.operands[0]).dtype, op.attrs.dtype("dtype"));
  }

  // Work on weights stays out, or it would be done in every run.
  bool can_join(const Op& op) const {
    if (!is_plain(module_, op) || !is_step_or_cast(op) || at_load_[op.results[0]]) return false;
    const auto suits = [&](ValueId id) {
      const Type& type = module_.type(id);
      return (target_.chains_only_f32 ? type.dtype == DType::F32 : is_float(type.dtype)) && type.lod.empty();
    };
    return suits(op.results[0]) && std::all_of(op.operands.begin(), op.operands.end(), suits);
  }

  // Later ops are tried first, so that all readers of a value have had their chance before its maker.
  Group group_ending_at(const Block& block, size_t last,
                        const std::unordered_map<ValueId, size_t>& makers) const {
    const Shape& shape = module_.type(block.ops[last].results[0]).shape;
    std::unordered_map<ValueId, int> uses_within;
    Group group;
    Group candidates = {last};
    int batch = -1;

    while (!candidates.empty()) {
      const size_t place = candidates.extract(std::prev(candidates.end())).value();
      const Op& op = block.ops[place];
      const ValueId made = op.results[0];
      // A smaller result would be computed again for each element that it is broadcast to.
      if (place != last && (uses_within[made] != uses_[made] || module_.type(made).shape != shape)) continue;
      // Only the result is rounded.
      if (place != last && is_cast(op) && !widens(op)) continue;
      // A sum over micro-batches would keep all its terms.
      const int own = module_.value(made).micro_batch;
      if (place != last && own >= 0 && own != batch && batch >= 0) continue;
      batch = std::max(batch, own);
      group.insert(place);

      if (const Steps chain = steps_of(block, group);
          !fits_in_a_chain(chain.steps, static_cast<int>(chain.operands.size()))) {
        group.erase(place);
        continue;
      }
      if (widens(op) && keeps_rounding_) continue;
      for (const ValueId id : op.operands) {
        ++uses_within[id];
        if (const auto maker = makers.find(id); maker != makers.end()) candidates.insert(maker->second);
      }
    }
    return group;
  }

  const Module& module_;
  const Target& target_;
  bool keeps_rounding_;
  std::vector<int> uses_;
  std::vector<bool> at_load_;
};

}  // namespace

void chain_elementwise(Module& module, const PassContext& context) {
  if (!context.target.fuses_chains) return;
  Chainer(module, context).run(module.body);
  remove_dead_ops(module);
}

}  // namespace pirogue
