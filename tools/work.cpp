#include "tools/work.h"

#include <cstdlib>
#include <mutex>

#include "frontend/weights.h"
#include "interpreter/compile/model_impl.h"
#include "interpreter/compile/saved_ranks.h"
#include "tools/arguments.h"
#include "tools/loading.h"
#include "tools/rank_files.h"

namespace pirogue::tools {
namespace {

Module global_of(const Module& program) { return program.rank ? interface_of(program) : program; }

Module runnable(Module loaded, const RunOptions& options) {
  if (loaded.rank && (options.check || options.verbose))
    fail_at(loaded.source, "{} needs the global program, not that of a rank",
            options.check ? "--check" : "--verbose");
  Module module = translated(std::move(loaded));
  remove_dead_ops(module);
  if (const Op* parameter = find_missing_weight(module)) {
    fail_at(parameter->location, "the parameter '{}' has no value; {}", parameter->attrs.string("name"),
            !options.params.empty() ? "it is not in " + options.params.back()
            : module.rank           ? "give --params FILE"
                                    : "give --params FILE or --params random");
  }
  return module;
}

// The model would refuse them too, but only after a long search.
void refuse_too_many_threads(const RunOptions& options, const Module& program) {
  const int ranks = options.mesh ? located("--mesh", "", [&] { return Mesh::parse(*options.mesh).size(); })
                                 : std::max(options.ranks, program.rank_count());
  if (ranks <= kMostThreads) return;
  fail_at(program.source, "a process can run {} ranks, not {}; pir-opt can plan for them", kMostThreads,
          ranks);
}

}  // namespace

Work load_work(const RunOptions& options, std::optional<int> own_rank, Progress& progress, Notes& notes) {
  progress.show("reading the program");
  std::vector<Module> programs = read_programs(options, own_rank);
  if (options.automatic && !own_rank) refuse_too_many_threads(options, programs[0]);
  progress.show("reading the inputs");
  const GivenInputs given(options, global_of(programs[0]), notes);
  int rank = own_rank.value_or(0);
  for (Module& program : programs) {
    progress.show("loading the weights");
    add_weights(program, options, path_of_rank(options.program, rank++), notes);
    add_shardings(program, options, given, progress, notes);
    program = runnable(std::move(program), options);
  }
  progress.show("preparing the inputs");
  const Program global(global_of(programs[0]));
  Work work{.output_names = global.output_names(), .inputs = given.tensors(global.module())};
  const auto loss = std::ranges::find(work.output_names, options.minimize.value_or("loss"));
  if (loss != work.output_names.end() &&
      std::ranges::any_of(programs[0].body.ops, [](const Op& op) { return op.def->has(kOptimizer); }))
    work.loss = loss - work.output_names.begin();
  for (Module& program : programs) work.programs.emplace_back(std::move(program));
  return work;
}

ProgramInfo load_info(const RunOptions& options, Notes& notes) {
  const Program program(read_programs(options, std::nullopt)[0]);
  const Program global(global_of(program.module()));
  InputTypes types;
  for (const auto& [name, type] : GivenInputs(options, global.module(), notes).types())
    types[name] = {type.dtype, type.shape, type.lod};
  ProgramInfo info = describe(global, types);
  if (!program.module().rank) return info;
  // The ops and weights are the rank's own.
  ProgramInfo local = describe(program);
  local.inputs = info.inputs;
  local.outputs = info.outputs;
  return local;
}

Model model_for(const Work& work, const CompileOptions& options, const std::optional<Job>& job,
                Progress& progress) {
  std::vector<Module> programs;
  for (const Program& program : work.programs) programs.push_back(program.module());
  if (job) return compile_for(*job, programs[0], options, Outputs::OnFirstRank);
  Machine machine = machine_for(options);
  // A thread cannot be stopped in a kernel, so a run that has timed out might not return.
  const auto exit_if_run_failed = [&progress, once = std::make_shared<std::once_flag>()](const Error& error) {
    if (error.kind() != Error::Kind::RunFailed) return;
    std::call_once(*once, [&] {
      progress.hide();
      std::_Exit(run_tool("pir-run", [&](Notes&) { throw error; }));
    });
  };
  if (programs[0].rank_count() > 1) machine.on_failure = exit_if_run_failed;
  return Model(make_model(std::move(programs), std::move(machine)));
}

}  // namespace pirogue::tools
