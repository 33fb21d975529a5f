#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>

#include "pirogue/mesh.h"
#include "pirogue/program.h"

namespace pirogue {

struct AutoOptions {
  // The mesh, or the number of ranks for which to choose one. 0 takes the program's own mesh.
  std::variant<int, Mesh> mesh = 0;
  // By name, for the inputs that have dynamic dims. The plan serves other shapes too, but is best for these.
  std::map<std::string, Shape> input_shapes;
  // In bytes, for each rank. 0 takes that of the cluster, which has none by default.
  int64_t memory_limit = 0;
  // The path of a file that describes the machines. Without one, each rank is taken to be a CPU core.
  std::string cluster;
  // Cuts the program into a pipeline of so many stages, which share the ranks equally.
  int stages = 0;
};

struct AutoPlan {
  Program program;     // with the mesh, and the plan's annotations beside its own
  std::string text;    // the plan, as --plan reads it
  double seconds = 0;  // predicted, for one run
  int64_t memory = 0;  // bytes on the fullest rank
};

// Searches for the sharding that runs soonest. It reads no weight, and always gives the same answer. Fails,
// saying what the least is, if no plan keeps within the memory limit.
AutoPlan auto_plan(const Program& program, const AutoOptions& options);

}  // namespace pirogue
