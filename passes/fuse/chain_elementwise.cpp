// Replaces each group of elementwise ops on floats, whose inner results nothing else reads, with one
// `elementwise_chain`.

#include <algorithm>
#include <set>

#include "ir/ops/elementwise_chain.h"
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

Steps steps_of(const Block& block, const Group& group) {
  Values made;
  for (const size_t place : group) made.push_back(block.ops[place].results[0]);
  Steps chain;
  const auto index_in = [](const Values& values, ValueId id) {
    return static_cast<int>(std::find(values.begin(), values.end(), id) - values.begin());
  };
  for (const size_t place : group) {
    for (const ValueId id : block.ops[place].operands) {
      if (index_in(made, id) == made.size() && index_in(chain.operands, id) == chain.operands.size())
        chain.operands.push_back(id);
    }
  }
  Values numbered = chain.operands;
  numbered.insert(numbered.end(), made.begin(), made.end());
  for (const size_t place : group) {
    const Op& op = block.ops[place];
    ChainStep& step = chain.steps.emplace_back(*as_chain_step(*op.def, op.attrs));
    step.x = index_in(numbered, op.operands[0]);
    if (op.operands.size() > 1) step.y = index_in(numbered, op.operands[1]);
  }
  return chain;
}

class Chainer {
 public:
  Chainer(const Module& module, const Target& target)
      : module_(module),
        target_(target),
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
      if (op.results.empty() || !makers.contains(op.results[0])) continue;
      const Group group = group_ending_at(block, place, makers);
      if (group.size() == 1) continue;
      const Steps chain = steps_of(block, group);
      for (const size_t member : group) makers.erase(block.ops[member].results[0]);
      // The others now have no reader.
      op.name = "elementwise_chain";
      op.def = find_op(op.name);
      op.operands = chain.operands;
      op.attrs = chain_attrs(chain.steps);
    }
  }

 private:
  // Work on weights stays out, or it would be done in every run.
  bool can_join(const Op& op) const {
    if (!is_plain(module_, op) || !as_chain_step(*op.def, op.attrs) || at_load_[op.results[0]]) return false;
    const auto suits = [&](ValueId id) {
      const Type& type = module_.type(id);
      return (target_.chains_only_f32 ? type.dtype == DType::F32 : is_float(type.dtype)) && type.lod.empty();
    };
    return suits(op.results[0]) && std::all_of(op.operands.begin(), op.operands.end(), suits);
  }

  // Later ops are tried first, so that all readers of a value have had their chance before its maker.
  Group group_ending_at(const Block& block, size_t last,
                        const std::unordered_map<ValueId, size_t>& makers) const {
    const Type& result = module_.type(block.ops[last].results[0]);
    std::unordered_map<ValueId, int> uses_within;
    Group group;
    Group candidates = {last};
    int batch = -1;

    while (!candidates.empty()) {
      const size_t place = candidates.extract(std::prev(candidates.end())).value();
      const Op& op = block.ops[place];
      const ValueId made = op.results[0];
      // A smaller result would be computed again for each element that it is broadcast to.
      if (place != last && (uses_within[made] != uses_[made] || module_.type(made) != result)) continue;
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
      for (const ValueId id : op.operands) {
        ++uses_within[id];
        if (const auto maker = makers.find(id); maker != makers.end()) candidates.insert(maker->second);
      }
    }
    return group;
  }

  const Module& module_;
  const Target& target_;
  std::vector<int> uses_;
  std::vector<bool> at_load_;
};

}  // namespace

void chain_elementwise(Module& module, const PassContext& context) {
  if (!context.target.fuses_chains) return;
  Chainer(module, context.target).run(module.body);
  remove_dead_ops(module);
}

}  // namespace pirogue
