#pragma once

#include "frontend/annotations.h"
#include "passes/auto/predict.h"
#include "passes/pass.h"

namespace pirogue {

// What a plan comes to.
struct Outcome {
  Prediction prediction;
  int64_t memory = 0;  // bytes on the fullest rank
};

// Of a global program after `insert-reshard`.
Outcome outcome_of(const Module& sharded, const Cluster& cluster);

// A program to plan for, as it was loaded.
struct Problem {
  Module module;
  std::vector<Annotation> given;  // by the user, and not yet applied
  PassContext context;
  Cluster cluster;

  // The program with the user's annotations and `added`, after `fold-constants`. A plan is always judged by
  // what these passes make of it, so that it means the same when it is read from a file.
  Module specialized(const std::vector<Annotation>& added = {}) const;
  // The same after `insert-reshard`.
  Module sharded(const std::vector<Annotation>& added = {}) const;
};

}  // namespace pirogue
