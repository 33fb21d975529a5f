#pragma once

#include "passes/auto/problem.h"
#include "pirogue/schedule.h"

namespace pirogue {

struct FoundPlan {
  void apply_to(Module& module) const;

  std::vector<Mesh> meshes;
  std::vector<Annotation> annotations;  // the user's, and then the search's
  Schedule schedule;
  PlanOutcome outcome;
  std::string text;  // as `read_plan` reads it, with the outcome in a comment
};

// The fastest plan that keeps within the cluster's memory. With `ranks` it chooses a mesh of that many, for a
// program that has none. With `stages` it cuts the program into so many.
FoundPlan find_plan(const Problem& problem, int ranks = 0, int stages = 0);

// "12.5 ms a run (compute 12 ms, moves 400 us, feeding and fetching 100 us), and 250 MB on the fullest rank".
std::string to_string(const PlanOutcome& outcome);

// Fails if the cluster has a link for an axis that none of the program's meshes has.
void check_axis_links(const Cluster& cluster, const Module& module);

// Of ranks that are GPUs of one host, in round shares of an H100's data sheet.
Cluster gpu_cluster(Precision precision);

}  // namespace pirogue
