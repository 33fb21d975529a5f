#include "pirogue/auto_plan.h"

#include <algorithm>

#include "interpreter/compile/cluster_reader.h"
#include "interpreter/compile/executable.h"
#include "ir/support/api_call.h"
#include "ir/support/suggest.h"
#include "passes/auto/find_plan.h"

namespace pirogue {
namespace {

AutoPlan plan_as_asked(const Program& program, const AutoOptions& options) {
  Problem problem{.module = program.module(), .context = context_for(tuned_cpu_kernels(), {})};
  if (!options.cluster.empty()) problem.cluster = read_cluster(options.cluster);
  if (options.memory_limit < 0) fail("the memory limit must be 0 or more, not {}", options.memory_limit);
  if (options.memory_limit > 0) problem.cluster.memory = options.memory_limit;
  const std::vector<const Op*> inputs = ops_of(program.module(), OpKind::Data);
  Strings names;
  for (const Op* data : inputs) names.push_back(data->attrs.string("name"));
  for (const auto& given : options.input_shapes) {
    const auto is_it = [&](const Op* op) { return op->attrs.string("name") == given.first; };
    const auto data = std::find_if(inputs.begin(), inputs.end(), is_it);
    if (data == inputs.end())
      fail_at(problem.module.source, "there is no input '{}'{}", given.first, suggest(given.first, names));
    if (std::any_of(given.second.begin(), given.second.end(), [](int64_t size) { return size < 0; }))
      fail("the shape of '{}' must be known, but is {}", given.first, shape_string(given.second));
    Type& type = problem.context.inputs[given.first] = problem.module.type((*data)->results[0]);
    type.shape = given.second;
  }
  const Mesh* mesh = std::get_if<Mesh>(&options.mesh);
  if (mesh != nullptr) problem.module.add_mesh(*mesh);
  FoundPlan found = find_plan(problem, mesh != nullptr ? 0 : std::get<int>(options.mesh), options.stages);
  found.apply_to(problem.module);
  return {Program(std::move(problem.module)), std::move(found.text), found.outcome.prediction.seconds(),
          found.outcome.memory};
}

}  // namespace

AutoPlan auto_plan(const Program& program, const AutoOptions& options) {
  return api_call([&] { return plan_as_asked(program, options); });
}

}  // namespace pirogue
