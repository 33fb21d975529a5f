#include "tools/planning.h"

#include <algorithm>

#include "interpreter/compile/cluster_reader.h"
#include "interpreter/compile/model_impl.h"
#include "interpreter/inspect/calibrate.h"
#include "passes/auto/cluster_file.h"
#include "tools/random_data.h"

namespace pirogue::tools {
namespace {

Cluster cluster_for(const ProgramOptions& options) {
  Cluster cluster = options.cluster                          ? read_cluster(*options.cluster)
                    : options.compile.device == Device::Cuda ? gpu_cluster(options.compile.precision)
                                                             : Cluster{};
  if (options.memory_limit)
    cluster.memory = located("--memory-limit", "", [&] { return parse_bytes(*options.memory_limit); });
  return cluster;
}

Problem problem_for(const ProgramOptions& options, const Module& module, const std::vector<Annotation>& given,
                    const GivenInputs& inputs) {
  if (module.rank)
    fail_at(module.source, "planning needs the global program, not that of rank {}", *module.rank);
  const PassContext context = context_for(options.compile, inputs.types());
  for (const Op* data : ops_of(module, OpKind::Data)) {
    const Type& type = module.type(data->results[0]);
    const std::string& name = data->attrs.string("name");
    if (is_static(type.shape) || context.inputs.contains(name)) continue;
    fail_at(data->location,
            "the input '{0}' is {1}, and planning needs its sizes; give them with --input {0}={2}", name,
            to_string(type), random_source(module, type.shape));
  }
  return {module, given, context, cluster_for(options)};
}

}  // namespace

FoundPlan search_plan(const ProgramOptions& options, const Module& module,
                      const std::vector<Annotation>& given, const GivenInputs& inputs, Progress& progress) {
  if (options.ranks == 0 && options.stages == 0 && module.meshes.empty())
    fail_at(module.source, "--auto needs --mesh or --ranks, as in --ranks 4, since the program has no mesh");
  Problem problem = problem_for(options, module, given, inputs);
  problem.on_step = [&](const std::string& step) { progress.show(step); };
  return find_plan(problem, options.ranks == 0 && module.meshes.empty() ? options.stages : options.ranks,
                   options.stages);
}

std::string plan_note(const FoundPlan& found) {
  constexpr size_t kMostLinesShown = 24;
  const std::vector<std::string> lines = split_list(found.text, '\n');
  std::string text = "--auto chose this plan:";
  for (size_t i = 0; i < std::min(lines.size(), kMostLinesShown); ++i) text += "\n  " + lines[i];
  if (lines.size() <= kMostLinesShown) return text;
  return text + fmt::format("\n  // {} more lines, which pir-opt --save-plan writes",
                            lines.size() - kMostLinesShown);
}

std::string prediction_note(const ProgramOptions& options, const Module& module,
                            const std::vector<Annotation>& given, const GivenInputs& inputs) {
  const Problem problem = problem_for(options, module, given, inputs);
  check_axis_links(problem.cluster, module);
  const PlanOutcome outcome = outcome_of(problem.sharded(), problem.cluster);
  const bool fits = problem.cluster.memory == 0 || outcome.memory <= problem.cluster.memory;
  return fmt::format("predicted: {}{}", to_string(outcome), fits ? "" : ", which does not fit");
}

std::string calibration_text(const ProgramOptions& options, Progress& progress) {
  const int cores = machine_for({}).threads;
  const int ranks = options.ranks > 0 ? options.ranks : std::max(cores, 2);
  const Cluster cluster = calibrate(ranks, [&](const std::string& step) { progress.show(step); });
  return fmt::format("// Measured by pir-opt --calibrate: {} thread ranks on {} cores.\n{}", ranks, cores,
                     write_cluster(cluster));
}

}  // namespace pirogue::tools
