#pragma once

#include "frontend/annotations.h"
#include "passes/auto/predict.h"
#include "passes/pass.h"
#include "pirogue/model.h"
#include "planner/step_listener.h"

namespace pirogue {

// What a plan comes to.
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
  Precision precision = Precision::F32;
  StepListener on_step;

  // What `precision` turns f32 work into, if it changes any type.
  std::optional<DType> half_type() const;
  // The program with the user's annotations and `added`, after `fold-constants` and in `precision`. A plan is
  // always judged by what these passes make of it, so that it means the same when it is read from a file.
  Module specialized(const std::vector<Annotation>& added = {}) const;
  // The same after `insert-reshard`.
  Module sharded(const std::vector<Annotation>& added = {}) const;
};

}  // namespace pirogue
