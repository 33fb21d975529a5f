#pragma once

#include "ir/sharding/annotations.h"
#include "passes/auto/predict.h"
#include "passes/auto/step_listener.h"
#include "passes/pass.h"

namespace pirogue {

// The time and the memory that a program is predicted to take under a plan.
struct PlanOutcome {
  Prediction prediction;
  int64_t memory = 0;  // bytes on the fullest rank
};

// Of a global program after `insert-reshard`.
PlanOutcome outcome_of(const Module& sharded, const Cluster& cluster);

// A program to plan for, as it was loaded.
struct Problem {
  Module module;
  std::vector<Annotation> given;  // by the user, and not yet applied
  PassContext context;
  Cluster cluster;

  StepListener on_step;

  // The program with the user's annotations and `added`, specialized. A plan is
  // always judged by what these passes make of it, so that it means the same when it is read from a file.
  Module specialized(const std::vector<Annotation>& added = {}) const;
  // The same after the stage Shard, for `outcome_of` alone: some micro-batches may be left out.
  Module sharded(const std::vector<Annotation>& added = {}) const;
};

}  // namespace pirogue
