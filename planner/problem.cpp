#include "planner/problem.h"

#include "passes/auto/memory.h"
#include "passes/precision.h"

namespace pirogue {

PlanOutcome outcome_of(const Module& sharded, const Cluster& cluster) {
  PlanOutcome outcome{predict(sharded, cluster)};
  for (const RankMemory& rank : memory_by_rank(sharded))
    outcome.memory = std::max(outcome.memory, rank.peak());
  return outcome;
}

std::optional<DType> Problem::half_type() const {
  if (precision == Precision::F16) return DType::F16;
  if (precision == Precision::BF16) return DType::BF16;
  return std::nullopt;
}

// The passes are called directly, since verifying after each would double the time of a search.
Module Problem::specialized(const std::vector<Annotation>& added) const {
  Module result = module;
  std::vector<Annotation> annotations = given;
  annotations.insert(annotations.end(), added.begin(), added.end());
  annotate(result, annotations);
  for (const auto pass : {translate_legacy, canonicalize}) pass(result, context);
  const std::optional<DType> half = half_type();
  const Strings caches = half ? attention_caches(result) : Strings{};
  for (const auto pass : {specialize, fold_constants}) pass(result, context);
  if (half) convert_precision(result, *half, caches);
  return result;
}

Module Problem::sharded(const std::vector<Annotation>& added) const {
  Module result = specialized(added);
  complete_sharding(result, context);
  insert_reshard(result, {.widens_partials = !half_type()});
  return result;
}

}  // namespace pirogue
