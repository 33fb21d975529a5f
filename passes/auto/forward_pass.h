#pragma once

#include "passes/auto/problem.h"

namespace pirogue {

// The program without its gradients and steps, with parameters in place of the trained states. Values keep
// their names.
Problem forward_pass_of(Problem problem);

// How the weights of a forward pass are best split over some axes, and what it then takes for each row of its
// batch.
struct WeightSplit {
  // `forward` has no mesh, and a batch of `rows`.
  WeightSplit(const Problem& forward, const std::vector<Mesh::Axis>& axes, int64_t rows);

  std::vector<Annotation> annotations;
  double seconds_for_one = 0;
  double seconds_for_each_more = 0;
  double weight_elements = 0;   // on a rank
  double activation_bytes = 0;  // the same, of all that a backward pass would keep
};

}  // namespace pirogue
