#include "tools/loading.h"

#include "frontend/files/mapped_file.h"
#include "frontend/plan_file.h"
#include "frontend/program_file.h"
#include "frontend/weights.h"
#include "interpreter/compile/executable.h"
#include "ir/schedule.h"
#include "ir/sharding/annotations.h"
#include "ir/support/suggest.h"
#include "ir/text.h"
#include "passes/auto/cluster_file.h"
#include "passes/narrow_weights.h"
#include "passes/pipeline.h"
#include "passes/train/minimize.h"
#include "pirogue/weights.h"
#include "tools/planning.h"
#include "tools/random_data.h"

namespace pirogue::tools {
namespace {

void add_mesh(const std::string& text, Module& module) {
  const Mesh mesh = located("--mesh", "", [&] { return Mesh::parse(text); });
  if (module.meshes.empty()) module.add_mesh(mesh);
  if (module.meshes.size() > 1 || module.meshes[0]->axes() != mesh.axes()) {
    fail_at(module.source, "--mesh is for a program with no mesh, but this one declares @{}",
            module.meshes[0]->name());
  }
}

// The mesh may be left out if only one has the axes that are named.
Sharding sharding_on_any(const std::vector<MeshRef>& meshes, const std::string& text) {
  if (meshes.size() == 1 || text.find('@') != std::string::npos) return parse_sharding(text, meshes);
  std::vector<Sharding> readings;
  Strings fitting;
  Strings refusals;
  for (const MeshRef& mesh : meshes) {
    try {
      readings.push_back(parse_sharding(text, mesh));
      fitting.push_back("@" + mesh->name());
    } catch (const Error& error) {
      refusals.push_back(fmt::format("on @{}, {}", mesh->name(), error.what()));
    }
  }
  if (readings.empty()) fail("it fits no mesh: {}", refusals[0]);
  if (readings.size() > 1)
    fail("it fits the meshes {}; name one, as in {}{}", list_names(fitting), fitting[0], text);
  return readings[0];
}

Annotation parse_shard_option(const std::string& text, const Module& module) {
  const Location location = fmt::format("{}: --shard '{}'", module.source, text);
  const size_t equals = text.rfind('=');  // a name may hold one; a sharding never does
  if (equals == std::string::npos) fail_at(location, "write it as PATTERN=[dp,_]");
  if (module.meshes.empty())
    fail_at(location, "the program has no mesh; give one with --mesh, as in --mesh dp=2");
  const std::string pattern = text.substr(0, equals);
  return {pattern.substr(0, pattern.find_last_not_of(' ') + 1),
          located(location, "", [&] { return sharding_on_any(module.meshes, text.substr(equals + 1)); }),
          location};
}

std::vector<Annotation> take_unmatched(std::vector<Annotation>& annotations, const Module& module) {
  if (annotations.empty()) return {};
  const SiteIndex index(module);
  const auto rest = std::stable_partition(annotations.begin(), annotations.end(), [&](const Annotation& one) {
    return !index.matching(one.pattern, one.reader).empty();
  });
  std::vector<Annotation> unmatched(rest, annotations.end());
  annotations.erase(rest, annotations.end());
  return unmatched;
}

// The translation of a legacy op may make values, which are printed under names that the file does not have.
// If some annotations are for those, this applies the others, translates, and leaves only those in
// `annotations`.
void translate_if_needed(Module& module, std::vector<Annotation>& annotations) {
  std::vector<Annotation> early = annotations;
  std::vector<Annotation> late = take_unmatched(early, module);
  if (late.empty()) return;
  Module copy = module;
  annotate(copy, early);
  try {
    copy = translated(std::move(copy));
  } catch (const Error&) {
    return;  // the caller then names the pattern that matches nothing
  }
  module = std::move(copy);
  annotations = std::move(late);
}

std::string narrowing_note(const NarrowedWeights& narrowed, WeightFormat format) {
  constexpr const char* kNames[] = {"bf16", "f16", "int8", "int4"};  // by WeightFormat
  if (narrowed.count == 0)
    return "--weights finds no weight to narrow: it takes those of products and embeddings, unless they are "
           "as narrow already or being trained";
  return fmt::format(
      "narrowed {} {} from {} to {} in {}{}", narrowed.count, narrowed.count == 1 ? "weight" : "weights",
      with_prefix(static_cast<double>(narrowed.bytes_before), "B"),
      with_prefix(static_cast<double>(narrowed.bytes_after), "B"), kNames[static_cast<size_t>(format)],
      narrowed.kept_wider > 0 ? fmt::format(", but for {} in six bits", narrowed.kept_wider) : "");
}

}  // namespace

std::string add_shardings(Module& module, const ProgramOptions& options, const GivenInputs& inputs,
                          Progress& progress, Notes& notes) {
  if (options.mesh) add_mesh(*options.mesh, module);
  std::vector<Annotation> annotations;
  Schedule schedule = schedule_of(module);
  if (options.plan)
    annotations = read_plan(MappedFile(*options.plan).bytes(), *options.plan, module, &schedule);
  if (options.zero >= 0) schedule.zero = options.zero;
  if (!options.recompute.empty()) schedule.recompute = options.recompute;
  if (options.micro_batches > 0) schedule.micro_batches = options.micro_batches;
  if (options.order) schedule.order = *options.order;
  for (const std::string& text : options.shards) annotations.push_back(parse_shard_option(text, module));
  translate_if_needed(module, annotations);
  if (options.minimize) {
    module = translated(std::move(module));
    // A state takes its shape and its sharding from what is annotated by now. The rest is for the step's own
    // values.
    if (!options.automatic) {
      std::vector<Annotation> early = std::exchange(annotations, {});
      annotations = take_unmatched(early, module);
      annotate(module, early);
    }
    add_training_step(module, *options.minimize, options.training);
  }
  if (options.weights) {
    module = translated(std::move(module));
    notes.push_back(narrowing_note(add_narrowing(module, *options.weights), *options.weights));
  }
  const auto steps = [](const Op& op) { return op.def != nullptr && op.def->has(kOptimizer); };
  if (options.zero > 0 && std::ranges::none_of(module.body.ops, steps))
    fail_at(module.source, "--zero needs a program that has an optimiser; see --minimize");
  if (!options.recompute.empty() && ops_of(module, OpKind::Grad).empty())
    fail_at(module.source,
            "--recompute needs a program that takes gradients: give --minimize, or a step that was saved "
            "with --passes none");
  const auto is_placed = [&](const Op& op) {
    return op.results.empty() || module.value(op.results[0]).sharding;
  };
  if ((options.zero >= 0 || options.micro_batches > 0) && std::ranges::any_of(module.body.ops, steps) &&
      std::ranges::all_of(module.body.ops, is_placed))
    fail_at(module.source,
            "the step has been through its schedule already; save it with --passes none to give it another");
  check_schedule(module, schedule);

  set_schedule(module, schedule);
  if (options.automatic) {
    FoundPlan found = search_plan(options, module, annotations, inputs, progress);
    found.apply_to(module);
    notes.push_back(plan_note(found));
    return std::move(found.text);
  }
  if (options.cluster) notes.push_back(prediction_note(options, module, annotations, inputs));
  annotate(module, annotations);
  return {};
}

void add_weights(Module& module, const ProgramOptions& options, const std::string& path, Notes& notes) {
  Strings files = options.params;
  Strings conversions = files.empty() ? load_weights_beside(module, path) : Strings();
  const bool fills_the_rest = std::erase(files, "random") > 0;
  if (fills_the_rest) module.weights.clear();
  for (const std::string& file : files) {
    refuse_mistyped_random(file);
    conversions.push_back(load_weights(module, file));
  }
  if (fills_the_rest) module.weights = with_random_weights(Program(module)).module().weights;
  for (const std::string& note : conversions) {
    if (!note.empty() && std::find(notes.begin(), notes.end(), note) == notes.end()) notes.push_back(note);
  }
}

Module translated(Module module) {
  PassManager({"translate-legacy"}).run(module, context_for(tuned_cpu_kernels(), {}));
  return module;
}

}  // namespace pirogue::tools
