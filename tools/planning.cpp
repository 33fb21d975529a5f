#include "tools/planning.h"

#include <algorithm>

#include "frontend/files/atomic_file.h"
#include "interpreter/model_impl.h"
#include "planner/calibrate.h"
#include "planner/cluster_file.h"
#include "planner/find_plan.h"
#include "tools/inputs.h"

namespace pirogue::tools {
namespace {

constexpr size_t kMostLinesShown = 24;

Cluster cluster_for(const ProgramOptions& options) {
  Cluster cluster = options.cluster   ? read_cluster(*options.cluster)
                    : options.on_gpus ? gpu_cluster()
                                      : Cluster{};
  if (options.memory_limit)
    cluster.memory = located("--memory-limit", "", [&] { return parse_bytes(*options.memory_limit); });
  return cluster;
}

PassContext context_of(const ProgramOptions& options, const Module& module) {
  Notes repeated;  // the caller reads the inputs too, and makes these notes then
  PassContext context = context_for(tuned_cpu_kernels(), GivenInputs(options, module, repeated).types());
  for (const Op* data : ops_named(module, "data")) {
    const Type& type = module.type(data->results[0]);
    const std::string& name = data->attrs.string("name");
    if (is_static(type.shape) || context.inputs.contains(name)) continue;
    fail_at(data->location,
            "the input '{0}' is {1}, and planning needs its sizes; give them with --input {0}={2}", name,
            to_string(type), random_source(type.shape));
  }
  return context;
}

std::string shown(const std::string& plan) {
  const std::vector<std::string> lines = split_list(plan, '\n');
  std::string text = "--auto chose this plan:";
  for (size_t i = 0; i < std::min(lines.size(), kMostLinesShown); ++i) text += "\n  " + lines[i];
  if (lines.size() <= kMostLinesShown) return text;
  return text + fmt::format("\n  // {} more lines, which pir-opt --save-plan writes",
                            lines.size() - kMostLinesShown);
}

}  // namespace

void plan(const ProgramOptions& options, Module& module, std::vector<Annotation>& annotations, Notes& notes) {
  if (!options.automatic && !options.cluster) return;
  if (module.rank)
    fail_at(module.source, "planning needs the global program, not that of rank {}", *module.rank);
  if (options.automatic && options.ranks == 0 && module.meshes.empty())
    fail_at(module.source, "--auto needs --mesh or --ranks, as in --ranks 4, since the program has no mesh");
  const Problem problem{module, annotations, context_of(options, module), cluster_for(options)};
  if (!options.automatic) {
    check_axis_links(problem.cluster, module);
    const Outcome outcome = outcome_of(problem.sharded(), problem.cluster);
    const bool fits = problem.cluster.memory == 0 || outcome.memory <= problem.cluster.memory;
    notes.push_back(fmt::format("predicted: {}{}", to_string(outcome), fits ? "" : ", which does not fit"));
    return;
  }
  FoundPlan found = find_plan(problem, options.ranks);
  module.add_mesh(found.mesh);
  annotations = std::move(found.annotations);
  if (options.save_plan) write_file(*options.save_plan, found.text);
  notes.push_back(shown(found.text));
}

void calibrate_machine(const OptOptions& options) {
  const int cores = machine_for({}).threads;
  const int ranks = options.ranks > 0 ? options.ranks : std::max(cores, 2);
  const std::string text = fmt::format("// Measured by pir-opt --calibrate: {} thread ranks on {} cores.\n{}",
                                       ranks, cores, write_cluster(calibrate(ranks)));
  if (options.output) return write_file(*options.output, text);
  fmt::print("{}", text);
}

}  // namespace pirogue::tools
