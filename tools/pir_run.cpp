// pir-run: runs a program. docs/tools.md describes it.

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <mutex>

#include "frontend/weights.h"
#include "interpreter/comm/job_impl.h"
#include "interpreter/model_impl.h"
#include "interpreter/saved_ranks.h"
#include "tools/arguments.h"
#include "tools/json_output.h"
#include "tools/loading.h"
#include "tools/rank_files.h"
#include "tools/trace.h"

namespace pirogue::tools {
namespace {

class Stopwatch {
 public:
  // The milliseconds since the last lap.
  double lap() {
    const auto start = std::exchange(start_, std::chrono::steady_clock::now());
    return std::chrono::duration<double, std::milli>(start_ - start).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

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

// What is to be run, and on what.
struct Work {
  std::vector<Module> programs;  // the global one, or those of the ranks that this process runs
  Module global;                 // of ranks' programs, only their interface
  std::map<std::string, Type> input_types;
  Inputs inputs;
};

Work load_work(const RunOptions& options, std::optional<int> own_rank, Progress& progress, Notes& notes) {
  const auto global_of = [](const Module& program) { return program.rank ? interface_of(program) : program; };
  progress.show("reading the program");
  Work work{read_programs(options, own_rank)};
  if (options.automatic && !own_rank) refuse_too_many_threads(options, work.programs[0]);
  progress.show("reading the inputs");
  const GivenInputs given(options, global_of(work.programs[0]), notes);
  int rank = own_rank.value_or(0);
  for (Module& program : work.programs) {
    progress.show("loading the weights");
    add_weights(program, options, path_of_rank(options.program, rank++), notes);
    add_shardings(program, options, given, progress, notes);
    program = runnable(std::move(program), options);
  }
  progress.show("preparing the inputs");
  work.global = global_of(work.programs[0]);
  work.input_types = given.types();
  work.inputs = given.tensors(work.global);
  return work;
}

Model compile(const std::vector<Module>& programs, const CompileOptions& options,
              const std::optional<Job>& job, Progress& progress) {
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
  return Model(make_model(programs, std::move(machine)));
}

// Runs the steps after the first, whose `outputs` it replaces with those of the last.
RunSummary::History run_further_steps(Session& session, const Work& work, int steps,
                                      std::vector<Tensor>& outputs, Progress& progress) {
  constexpr double kMsBetweenShowing = 50;
  const std::vector<const Op*> fetches = ops_named(work.global, "fetch");
  RunSummary::History history;
  Stopwatch watch;
  double ms_since_shown = 0;
  for (int step = 0; step < steps; ++step) {
    if ((ms_since_shown += watch.lap()) >= kMsBetweenShowing) {
      progress.show(fmt::format("running step {} of {}", step + 1, steps));
      ms_since_shown = 0;
    }
    if (step > 0) outputs = session.run(work.inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::string& name = fetches[i]->attrs.string("name");
      const Tensor& output = outputs[i];
      if (output.size() != 1) history.erase(name);  // its size may depend on data
      if (output.size() == 1 && step == 0) history[name] = Tensor(output.dtype(), {steps});
      if (!history.contains(name)) continue;
      std::memcpy(static_cast<std::byte*>(history[name].data()) + step * output.byte_size(), output.data(),
                  output.byte_size());
    }
  }
  return history;
}

RunSummary::Timing time_runs(Session& session, const Inputs& inputs, int count, Progress& progress) {
  constexpr int kWarmUps = 2;
  constexpr double kMsBetweenSteps = 50;  // so that short runs follow one another with nothing between
  progress.show("warming up");
  for (int i = 0; i < kWarmUps; ++i) session.run(inputs);
  std::vector<double> times(count);
  double ms_since_step = kMsBetweenSteps;
  Stopwatch watch;
  for (int run = 0; run < count; ++run) {
    if (ms_since_step >= kMsBetweenSteps) {
      progress.show(fmt::format("timing run {} of {}", run + 1, count));
      ms_since_step = 0;
      watch.lap();
    }
    session.run(inputs);
    times[run] = watch.lap();
    ms_since_step += times[run];
  }
  std::sort(times.begin(), times.end());
  return {(times[(count - 1) / 2] + times[count / 2]) / 2, times[0]};
}

// For --profile and --trace, which are not of the runs that --bench times: the clock would slow those.
Recording record(const RunOptions& options, const Model& model, Session& session, const Inputs& inputs) {
  constexpr int kUsualRuns = 5;
  constexpr int kMostRuns = 1000;
  return record_runs(model, session, inputs,
                     options.bench > 0 ? std::min(options.bench, kMostRuns) : kUsualRuns);
}

std::string shardings_text(const Work& work) {
  Module planned = work.global;
  PassManager(PassManager::pipeline("canonicalize", "insert-reshard"))
      .run(planned, context_for(tuned_cpu_kernels(), work.input_types));
  return report_text(ShardingReport(work.global, planned, true)) + "\n";
}

void write_results(const RunOptions& options, const Recording& recording, std::vector<Output>& outputs,
                   Notes& notes) {
  StagedFiles files;
  if (options.output) write_outputs(outputs, *options.output, files);
  if (options.trace) write_trace(recording, files.add(*options.trace), notes);
  files.commit();
}

void run(const RunOptions& options, const std::optional<Job>& job, Notes& notes) {
  Progress progress(!job || job->rank() == 0);
  RunSummary summary;
  Stopwatch watch;
  const Work work = load_work(options, job ? std::optional(job->rank()) : std::nullopt, progress, notes);
  const Inputs& inputs = work.inputs;
  summary.load_ms = watch.lap();

  progress.show("compiling, and packing the weights");
  const Model model = compile(work.programs, options.compile, job, progress);
  Session session(model);
  session.set_seed(options.seed);
  session.prepare(inputs);
  summary.compile_ms = watch.lap();

  progress.show("running");
  std::vector<Tensor> outputs = session.run(inputs);
  summary.run_ms = watch.lap();
  if (options.steps > 0) summary.history = run_further_steps(session, work, options.steps, outputs, progress);
  if (options.bench > 0) summary.timing = time_runs(session, inputs, options.bench, progress);
  Recording recording;
  if (options.profile || options.trace) {
    progress.show("recording runs");
    recording = record(options, model, session, inputs);
  }
  if (options.profile) summary.profile.emplace(recording, measure_thread_limits(model));
  // In a job, this also shows that every rank has finished.
  summary.bytes_received = session.bytes_received();

  const auto check_and_report = [&] {
    if (options.check) {
      progress.show("checking against one device");
      summary.check = check_against_one_device(*model.impl(), inputs, outputs,
                                               {options.tolerance, options.seed, std::max(options.steps, 1)});
    }
    for (const Op* fetch : ops_named(work.global, "fetch"))
      summary.outputs.push_back({fetch->attrs.string("name"), outputs[summary.outputs.size()]});
    progress.show("writing the results");
    const std::string shardings = options.verbose ? shardings_text(work) : "";
    // The files come last of all that may refuse the input, and are there before the summary names them.
    write_results(options, recording, summary.outputs, notes);
    progress.hide();
    if (options.json) print_remark(shardings);
    print_output(options.json ? summary_json(summary) : shardings + summary_text(summary));
  };
  if (!job) {
    check_and_report();
  } else if (job->rank() == 0) {
    job->impl()->while_others_wait(check_and_report);
  } else {
    notes.clear();
  }
  if (job) job->impl()->leave();
  if (summary.check && !summary.check->passed) fail_run("the check failed: {}", summary.check->message);
}

// Under a launcher any failure, bad usage included, ends all processes with one message.
void run_as_launched(int argc, char** argv, Notes& notes) {
  std::optional<RunOptions> options;
  std::optional<Job> job;
  try {
    options = parse_run_options(argc, argv);
    if (!options) return;
    if (!options->no_mpi) job = launched_job(JobUser::Tool, options->compile.timeout_seconds);
    run(*options, job, notes);
  } catch (const std::exception& error) {
    if (!options && std::count(argv, argv + argc, std::string_view("--no-mpi")) == 0)
      job = launched_job(JobUser::Tool);
    if (job) job->abort(error);
    throw;
  }
}

}  // namespace
}  // namespace pirogue::tools

int main(int argc, char** argv) {
  using namespace pirogue::tools;
  return run_tool("pir-run", [&](Notes& notes) { run_as_launched(argc, argv, notes); });
}
