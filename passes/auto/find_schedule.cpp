#include "passes/auto/find_schedule.h"

#include <algorithm>

#include "ir/schedule.h"
#include "passes/schedule/batch_dims.h"
#include "passes/train/differentiate.h"

namespace pirogue {

bool is_better(const PlanOutcome& a, const PlanOutcome& b, double limit) {
  const auto merit = [&](const PlanOutcome& outcome) {
    return std::pair(std::max(static_cast<double>(outcome.memory), limit), outcome.prediction.seconds());
  };
  return merit(a) < merit(b);
}

Proposal judged(const Problem& problem, Proposal proposal, const Schedule& schedule) {
  Problem trial = problem;
  for (const Mesh& mesh : proposal.meshes) trial.module.add_mesh(mesh);
  set_schedule(trial.module, proposal.schedule = schedule);
  proposal.outcome = outcome_of(trial.sharded(proposal.annotations), problem.cluster);
  return proposal;
}

int judgements_for(const Problem& problem) {
  constexpr size_t kOpsJudged = 12000;
  return static_cast<int>(std::clamp<size_t>(kOpsJudged / (problem.module.body.ops.size() + 1), 3, 40));
}

int64_t batch_rows(const Problem& problem) {
  const Module module = problem.specialized();
  return std::max<int64_t>(batch_size(module), 1);
}

std::vector<Schedule> schedules_for(const Problem& problem, int64_t rows, bool splits_batch) {
  constexpr int64_t kMostMicroBatches = 128;
  const Schedule own = schedule_of(problem.module);
  std::vector<int> counts = {own.micro_batches}, stages = {own.zero};
  for (int64_t count = 2; own.micro_batches == 1 && counts.back() < std::min(rows, kMostMicroBatches);
       count *= 2)
    counts.push_back(static_cast<int>(std::min(count, rows)));
  const bool steps = std::ranges::any_of(
      problem.module.body.ops, [](const Op& op) { return op.def != nullptr && op.def->has(kOptimizer); });
  if (own.zero == 0 && steps && splits_batch) stages = {0, 1, 2, 3};
  std::vector<Strings> recomputed = {own.recompute};
  if (own.recompute.empty() && has_gradients_to_take(problem.module)) recomputed.push_back({"*"});
  std::vector<Schedule> schedules;
  for (const Strings& patterns : recomputed) {
    for (const int zero : stages) {
      for (const int count : counts) {
        // With one micro-batch, the second stage is the first.
        if (zero != 2 || count > 1 || own.zero == 2) schedules.push_back({count, own.order, zero, patterns});
      }
    }
  }
  return schedules;
}

Proposal find_schedule_for(const Problem& problem, const Proposal& sharding, double limit) {
  Proposal best = judged(problem, sharding, schedule_of(problem.module));
  if (static_cast<double>(best.outcome.memory) <= limit) return best;
  const std::vector<Schedule> schedules =
      schedules_for(problem, batch_rows(problem), !sharding.meshes.empty() && sharding.meshes[0].size() > 1);
  // Evenly spread, from the last on.
  const size_t step = (schedules.size() - 1) / judgements_for(problem) + 1;
  for (size_t back = 1; back < schedules.size(); back += step) {
    if (problem.on_step)
      problem.on_step(fmt::format("trying schedules, {} of {}", back, schedules.size() - 1));
    Proposal trial = judged(problem, sharding, schedules[schedules.size() - back]);
    if (is_better(trial.outcome, best.outcome, limit)) best = std::move(trial);
  }
  return best;
}

}  // namespace pirogue
