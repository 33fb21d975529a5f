#include "tools/loading.h"

#include "frontend/annotations.h"
#include "frontend/data/random.h"
#include "frontend/files/mapped_file.h"
#include "frontend/program_file.h"
#include "frontend/weights.h"
#include "interpreter/plan.h"
#include "ir/text.h"
#include "tools/planning.h"
#include "tools/random_data.h"

namespace pirogue::tools {
namespace {

void add_random_weights(Module& module) {
  Module filled = translated(module);
  std::vector<Type> types;
  for (const Op* parameter : ops_named(filled, "parameter"))
    types.push_back(filled.type(parameter->results[0]));
  require_room_for(types, "--params random");
  fill_random_weights(filled);
  module.weights = std::move(filled.weights);
}

void add_mesh(const std::string& text, Module& module) {
  const Mesh mesh = located("--mesh", "", [&] { return Mesh::parse(text); });
  if (module.meshes.empty()) module.add_mesh(mesh);
  if (module.meshes.size() > 1 || module.meshes[0]->axes() != mesh.axes()) {
    fail_at(module.source, "--mesh is for a program with no mesh, but this one declares @{}",
            module.meshes[0]->name());
  }
}

Annotation parse_shard_option(const std::string& text, const Module& module) {
  const Location location = fmt::format("{}: --shard '{}'", module.source, text);
  const size_t equals = text.rfind('=');  // a name may hold one; a sharding never does
  if (equals == std::string::npos) fail_at(location, "write it as PATTERN=[dp,_]");
  if (module.meshes.empty())
    fail_at(location, "the program has no mesh; give one with --mesh, as in --mesh dp=2");
  const std::string pattern = text.substr(0, equals);
  return {pattern.substr(0, pattern.find_last_not_of(' ') + 1),
          located(location, "", [&] { return parse_sharding(text.substr(equals + 1), module.meshes); }),
          location};
}

}  // namespace

std::string add_shardings(Module& module, const ProgramOptions& options, const GivenInputs& inputs,
                          Progress& progress, Notes& notes) {
  if (options.mesh) add_mesh(*options.mesh, module);
  std::vector<Annotation> annotations;
  if (options.plan) annotations = read_plan(MappedFile(*options.plan).bytes(), *options.plan, module);
  for (const std::string& text : options.shards) annotations.push_back(parse_shard_option(text, module));
  if (options.automatic) {
    FoundPlan found = search_plan(options, module, annotations, inputs, progress);
    module.add_mesh(found.mesh);
    annotate(module, found.annotations);
    notes.push_back(plan_note(found));
    return std::move(found.text);
  }
  if (options.cluster) notes.push_back(prediction_note(options, module, annotations, inputs));
  annotate(module, annotations);
  return {};
}

void add_weights(Module& module, const ProgramOptions& options, const std::string& path) {
  if (options.params.empty()) load_weights_beside(module, path);
  for (const std::string& params : options.params) {
    if (params == "random") {
      add_random_weights(module);
    } else {
      refuse_mistyped_random(params);
      load_weights(module, params);
    }
  }
}

Module translated(Module module) {
  PassManager({"translate-legacy"}).run(module, context_for(tuned_cpu_kernels(), {}));
  return module;
}

}  // namespace pirogue::tools
