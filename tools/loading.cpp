#include "tools/loading.h"

#include "frontend/annotations.h"
#include "frontend/data/random.h"
#include "frontend/files/mapped_file.h"
#include "frontend/program_file.h"
#include "frontend/weights.h"
#include "interpreter/plan.h"
#include "ir/text.h"
#include "tools/planning.h"

namespace pirogue::tools {
namespace {

void load_params(const ProgramOptions& options, Module& module) {
  if (options.params.empty()) load_weights_beside(module, options.program);
  for (const std::string& params : options.params) {
    if (params != "random") {
      load_weights(module, params);
      continue;
    }
    Module filled = translated(module);
    fill_random_weights(filled);
    module.weights = std::move(filled.weights);
  }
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

void apply_annotations(const ProgramOptions& options, Module& module, Notes& notes) {
  if (options.mesh) add_mesh(*options.mesh, module);
  std::vector<Annotation> annotations;
  if (options.plan) annotations = read_plan(MappedFile(*options.plan).bytes(), *options.plan, module);
  for (const std::string& text : options.shards) annotations.push_back(parse_shard_option(text, module));
  plan(options, module, annotations, notes);
  annotate(module, annotations);
}

}  // namespace

Module load_module(const ProgramOptions& options, Notes& notes) {
  Module module = read_program(options.program);
  apply_annotations(options, module, notes);
  load_params(options, module);
  return module;
}

Module translated(Module module) {
  PassManager({"translate-legacy"}).run(module, context_for(tuned_cpu_kernels(), {}));
  return module;
}

}  // namespace pirogue::tools
