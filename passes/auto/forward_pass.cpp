#include "passes/auto/forward_pass.h"

#include <algorithm>
#include <set>

#include "ir/schedule.h"
#include "passes/auto/memory.h"
#include "passes/auto/plan_lines.h"
#include "passes/auto/plan_search.h"
#include "passes/load_time.h"
#include "passes/schedule/def_use.h"
#include "passes/train/differentiate.h"

namespace pirogue {
namespace {

// Nothing if the program is written for another size.
std::optional<Problem> with_one_row(Problem problem, int64_t rows) {
  for (const Op* data : ops_of(problem.module, OpKind::Data)) {
    Type& type =
        problem.context.inputs.try_emplace(data->attrs.string("name"), problem.module.type(data->results[0]))
            .first->second;
    if (type.rank() > 0 && type.shape[0] == rows && type.lod.empty()) type.shape[0] = 1;
  }
  try {
    problem.specialized();
  } catch (const Error&) {
    return std::nullopt;
  }
  return problem;
}

// The search on so small a batch finds how the weights are split while they are used. The limit makes it
// split them.
std::vector<Annotation> split_weights(const Problem& problem) {
  const Module module = problem.specialized();
  const RankMemory unsplit = memory_by_rank(problem.sharded())[0];
  PlanSearch search(module, problem.cluster);
  const double limit = 1.02 * static_cast<double>(unsplit.weights) / module.rank_count() +
                       static_cast<double>(unsplit.states + unsplit.working);
  const Solution solution = search.fastest_within(limit).value_or(Solution{});
  const DefUse uses(module);
  const PlanLines sites(problem.module);
  std::vector<Annotation> annotations;
  for (size_t index = 0; index < solution.picks.size(); ++index) {
    const Node& node = search.graph().nodes()[index];
    if (node.role != Node::Role::Weight || uses.makers[node.results[0]] == DefUse::kNoOp) continue;
    const Sharding& sharding = search.graph().distributions().sharding(solution.picks[index]->results[0]);
    ValueId id = node.results[0];
    const auto maker = [&]() -> const Op& { return module.body.ops[uses.makers[id]]; };
    while (
        maker().operands.size() == 1 &&
        (maker().def->has(kElementwise) || module.type(maker().operands[0]).shape == module.type(id).shape) &&
        maker().def->has(kRearranges))
      id = maker().operands[0];
    const std::optional<Site> site = sites.site_named(module.value(id).name);
    const Op* origin = &maker();
    while (!origin->operands.empty()) origin = &module.body.ops[uses.makers[origin->operands[0]]];
    // Completion can work out the vectors.
    if (site && !sharding.is_replicated() && module.type(id).rank() > 1 &&
        problem.module.type(site->value).rank() == module.type(id).rank() && origin->is(OpKind::Parameter))
      annotations.push_back({literal_pattern(module.value(id).name), sharding, module.source});
  }
  return annotations;
}

}  // namespace

Problem forward_pass_of(Problem problem) {
  Module& module = problem.module;
  set_schedule(module, {});
  if (!has_gradients_to_take(module)) return problem;
  std::vector<bool> is_backward(module.values.size());
  std::erase_if(module.body.ops, [&](const Op& op) {
    const bool goes = op.is(OpKind::Grad) || op.is(OpKind::SetState) ||
                      std::ranges::any_of(values_read_by(op), [&](ValueId id) { return is_backward[id]; });
    for (const ValueId id : op.results) is_backward[id] = goes;
    return goes;
  });
  remove_dead_ops(module);
  const std::vector<int> uses = count_uses(module);
  std::erase_if(module.body.ops,
                [&](const Op& op) { return op.is(OpKind::State) && uses[op.results[0]] == 0; });
  for (Op& op : module.body.ops) {
    if (!op.is(OpKind::State) || !takes_weight(op)) continue;
    op.name = "parameter";
    op.def = find_op(op.name);
    op.attrs = {{"name", op.attrs.string("name")}};
  }
  return problem;
}

WeightSplit::WeightSplit(const Problem& forward, const std::vector<Mesh::Axis>& axes, int64_t rows) {
  Problem whole = forward;
  whole.module.add_mesh(Mesh(axes));
  const std::optional<Problem> one = with_one_row(whole, rows);
  if (whole.module.rank_count() > 1) annotations = split_weights(one.value_or(whole));
  const Module sharded = whole.sharded(annotations);
  const double for_all = predict(sharded, forward.cluster).seconds();
  seconds_for_one = one ? predict(one->sharded(annotations), forward.cluster).seconds()
                        : for_all / static_cast<double>(rows);
  seconds_for_each_more = (for_all - seconds_for_one) / static_cast<double>(std::max<int64_t>(rows - 1, 1));

  // Most of what is kept is read by an op that is not linear in it.
  const std::vector<bool> stored = find_stored_values(sharded);
  std::set<ValueId> kept;
  for (const Op& op : sharded.body.ops) {
    const auto bytes_held = [&](ValueId id) {
      return largest_part_bytes(sharded.type(id), {*sharded.value(id).sharding});
    };
    const bool is_linear = op.def->is_structural() || op.def->has(kRearranges) ||
                           op.def->fuses_as == FusesAs::Sum || op.def->fuses_as == FusesAs::Scale;
    for (const ValueId id : op.inputs()) {
      if (op.results.empty() || stored[op.results[0]] || (is_linear && !stored[id]) ||
          !kept.insert(id).second)
        continue;
      if (stored[id])
        weight_elements += bytes_held(id) / static_cast<double>(byte_size(sharded.type(id).dtype));
      if (!stored[id]) activation_bytes += bytes_held(id) / static_cast<double>(rows);
    }
  }
}

}  // namespace pirogue
