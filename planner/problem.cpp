#include "planner/problem.h"

#include "passes/auto/memory.h"

namespace pirogue {

Outcome outcome_of(const Module& sharded, const Cluster& cluster) {
  Outcome outcome{predict(sharded, cluster)};
  for (const RankMemory& rank : memory_by_rank(sharded))
    outcome.memory = std::max(outcome.memory, rank.peak());
  return outcome;
}

// The passes are called directly, since verifying after each would double the time of a search.
Module Problem::specialized(const std::vector<Annotation>& added) const {
  Module result = module;
  std::vector<Annotation> annotations = given;
  annotations.insert(annotations.end(), added.begin(), added.end());
  annotate(result, annotations);
  for (const auto pass : {translate_legacy, canonicalize, specialize, fold_constants}) pass(result, context);
  return result;
}

Module Problem::sharded(const std::vector<Annotation>& added) const {
  Module result = specialized(added);
  complete_sharding(result, context);
  insert_reshard(result, context);
  return result;
}

}  // namespace pirogue
