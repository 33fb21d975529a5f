#include "passes/auto/problem.h"

#include "passes/auto/memory.h"
#include "passes/pipeline.h"
namespace pirogue {

PlanOutcome outcome_of(const Module& sharded, const Cluster& cluster) {
  PlanOutcome outcome{predict(sharded, cluster)};
  for (const RankMemory& rank : memory_by_rank(sharded))
    outcome.memory = std::max(outcome.memory, rank.peak());
  return outcome;
}

// Verifying would double the time of a search.
Module Problem::specialized(const std::vector<Annotation>& added) const {
  Module result = module;
  std::vector<Annotation> annotations = given;
  annotations.insert(annotations.end(), added.begin(), added.end());
  annotate(result, annotations);
  run_passes(Stage::Import, Stage::Specialize, result, context, Verify::Never);
  return result;
}

Module Problem::sharded(const std::vector<Annotation>& added) const {
  Module result = specialized(added);
  PassContext predicting = context;
  predicting.samples_micro_batches = true;
  run_passes(Stage::Shard, Stage::Shard, result, predicting, Verify::Never);
  return result;
}

}  // namespace pirogue
