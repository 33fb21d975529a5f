// `insert-reshard` makes each move once, just before its first reader. This decides when they are better
// made.

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "passes/load_time.h"
#include "passes/pass.h"
#include "passes/schedule/buckets.h"
#include "passes/schedule/remaker.h"
#include "passes/schedule/stages.h"
#include "passes/spmd/moves.h"

namespace pirogue {
namespace {

// By value, the large gathered weight that light ops have made it from, or kNoValue.
Values find_gathered_weights(const Module& module) {
  const std::vector<bool> stored = find_stored_values(module), for_states = find_values_for_states(module);
  Values gathers(module.values.size(), kNoValue);
  for (const Op& op : module.body.ops) {
    if (op.results.size() != 1 || !stored[op.results[0]] || for_states[op.results[0]]) continue;
    const ValueId result = op.results[0];
    std::set<ValueId> sources;
    for (const ValueId id : op.inputs()) sources.insert(gathers[id]);
    sources.erase(kNoValue);
    // A copy for another stage is kept there.
    if (is_move(op) &&
        !same_mesh(module.value(result).sharding->mesh, module.value(op.operands[0]).sharding->mesh))
      continue;
    if (sources.size() == 1) gathers[result] = *sources.begin();
    if (sources.empty() && op.is(OpKind::Reshard) && module.type(result).byte_size() > kSmallWeight &&
        move_of(module, op).kind() == "all_gather")
      gathers[result] = result;
  }
  return gathers;
}

// A gathered weight is dropped once a product on its stage has read another, and gathered again when it is
// next read.
void gather_again(Module& module, const Stages& stages) {
  const Values gathers = find_gathered_weights(module);
  std::map<ValueId, Values> families;
  for (ValueId id = 0; id < std::ssize(gathers); ++id) {
    if (gathers[id] != kNoValue) families[gathers[id]].push_back(id);
  }
  if (families.size() < 2) return;
  const DefUse uses(module);
  Remaker remaker(module, uses);
  std::map<int, std::set<ValueId>> held;  // by stage
  for (size_t place = 0; place < module.body.ops.size(); ++place) {
    const Op& op = module.body.ops[place];
    const ValueId made = op.results.empty() ? kNoValue : gathers[op.results[0]];
    if (made != kNoValue) {
      // If it is needed at all, it is made where it is read.
      remaker.append_as_it_is(place);
      remaker.drop(op.results[0]);
      continue;
    }
    std::set<ValueId> read;
    for (const ValueId id : op.inputs()) read.insert(gathers[id]);
    read.erase(kNoValue);
    remaker.append(place);
    if (read.empty()) continue;
    std::set<ValueId>& here = held[stages.of(module.body.ops[uses.makers[*read.begin()]])];
    for (const ValueId gather : op.def->has(kSumsProducts) ? std::exchange(here, {}) : std::set<ValueId>{}) {
      for (const ValueId id : read.contains(gather) ? Values{} : families.at(gather)) remaker.drop(id);
    }
    here.insert(read.begin(), read.end());
  }
  remaker.finish();
}

// A value goes to another stage as soon as it is made, and so does a gradient to be reduced or a step to be
// gathered.
void send_early(Module& module) {
  const std::vector<Op>& ops = module.body.ops;
  const DefUse uses(module);
  const std::vector<bool> for_states = find_values_for_states(module);
  std::vector<bool> is_early(ops.size());
  for (size_t place = ops.size(); place-- > 0;) {
    const Op& op = ops[place];
    if (!is_move(op) || !module.type(op.results[0]).is_static()) continue;
    const ValueId source = op.operands[0], result = op.results[0];
    const bool leads_on =
        std::ranges::any_of(uses.readers[result], [&](int reader) { return is_early[reader]; });
    const bool crosses = !same_mesh(module.value(source).sharding->mesh, module.value(result).sharding->mesh);
    const bool is_computed = !ops[uses.makers[source]].operands.empty();
    is_early[place] =
        leads_on || (is_computed && (crosses || for_states[result]) && move_of(module, op).communicates()) ||
        (crosses && ops[uses.makers[source]].def->is_structural() && move_of(module, op).communicates());
  }
  std::vector<double> times(ops.size());
  for (size_t place = 0; place < ops.size(); ++place) {
    times[place] = static_cast<double>(place);
    if (!is_early[place]) continue;
    size_t after = uses.makers[ops[place].operands[0]];
    // A step waits for its gradient's reduction, which then has the next product to run beside.
    if (ops[after].def->has(kOptimizer)) {
      while (after + 1 < place && !ops[after].def->has(kSumsProducts)) ++after;
    }
    times[place] = std::max(times[after], times[uses.makers[ops[place].operands[0]]]);
  }

  reorder(module, times);
}

// Each gathered weight sets out before the product that precedes its reader.
void prefetch(Module& module, const Stages& stages) {
  const std::vector<Op>& ops = module.body.ops;
  const Values gathers = find_gathered_weights(module);
  const DefUse uses(module);
  std::vector<double> times(ops.size());
  std::iota(times.begin(), times.end(), 0);
  std::map<int, double> last_products;  // by stage
  for (size_t place = 0; place < ops.size(); ++place) {
    const Op& op = ops[place];
    if (op.def->has(kSumsProducts)) last_products[stages.of(op)] = static_cast<double>(place);
    if (op.results.empty() || gathers[op.results[0]] != op.results[0] ||
        !last_products.contains(stages.of(op)))
      continue;
    // What it gathers comes of stored values alone, whose ops move up with it.
    const double time = last_products.at(stages.of(op)) - 0.5;
    for (std::vector<int> waiting = {static_cast<int>(place)}; !waiting.empty();) {
      const int moved = waiting.back();
      waiting.pop_back();
      if (times[moved] <= time) continue;
      times[moved] = time;
      for (const ValueId id : uses.reads[moved]) waiting.push_back(uses.makers[id]);
    }
  }
  reorder(module, times);
}

}  // namespace

void place_moves(Module& module, const PassContext& context) {
  if (module.rank_count() == 1) return;
  require_shardings(module);
  const Stages stages(module);
  gather_again(module, stages);
  send_early(module);
  join_small_moves(module);
  if (context.target.prefetches) prefetch(module, stages);
}

}  // namespace pirogue
