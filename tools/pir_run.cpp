// pir-run: runs a program. docs/tools.md describes it.

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <mutex>

#include "interpreter/comm/job_impl.h"
#include "ir/host_tensor.h"
#include "pirogue/files.h"
#include "pirogue/inspect.h"
#include "tools/batches.h"
#include "tools/json_output.h"
#include "tools/work.h"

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

std::string loss_text(const Work& work, const std::vector<Tensor>& outputs) {
  if (!work.loss || outputs[*work.loss].size() != 1) return {};
  return fmt::format(", loss {:.5g}", to_doubles(outputs[*work.loss])[0]);
}

std::map<std::string, Tensor> states_of(const Session& session) {
  std::map<std::string, Tensor> states;
  for (const std::string& name : session.state_names()) states[name] = session.state(name);
  return states;
}

// Runs the steps after the first, whose `outputs` it replaces with those of the last.
RunSummary::History run_further_steps(Session& session, const Work& work, const Batches& batches, int steps,
                                      std::vector<Tensor>& outputs, Progress& progress) {
  constexpr double kMsBetweenShowing = 50;

  RunSummary::History history;
  Stopwatch watch;
  double ms_since_shown = 0, total_ms = 0;
  for (int step = 0; step < steps; ++step) {
    const double ms = watch.lap();
    total_ms += ms;
    if ((ms_since_shown += ms) >= kMsBetweenShowing) {
      progress.show(fmt::format("running step {} of {}{}, {:.3g} ms a step", step + 1, steps,
                                loss_text(work, outputs), total_ms / std::max(step - 1, 1)));
      ms_since_shown = 0;
    }
    if (step > 0) outputs = session.run(batches.at(step));
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::string& name = work.output_names[i];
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
Recording record(const RunOptions& options, Session& session, const Inputs& inputs) {
  constexpr int kUsualRuns = 5;
  constexpr int kMostRuns = 1000;
  return Recording(session, inputs, options.bench > 0 ? std::min(options.bench, kMostRuns) : kUsualRuns);
}

void write_results(const RunOptions& options, const std::optional<Recording>& recording,
                   std::vector<Output>& outputs, Notes& notes) {
  StagedFiles files;
  if (options.output) write_outputs(outputs, *options.output, files);
  if (options.trace) {
    AtomicFile& file = files.add(*options.trace);
    if (!recording->write_trace([&](std::string_view piece) { file.write(piece); }))
      notes.emplace_back("the trace has only the first million spans of a rank");
  }
  files.commit();
}

void run(const RunOptions& options, const std::optional<Job>& job, Notes& notes) {
  Progress progress(!job || job->rank() == 0);
  RunSummary summary;
  Stopwatch watch;
  const Work work = load_work(options, job ? std::optional(job->rank()) : std::nullopt, progress, notes);
  Batches batches(work.inputs, options.batch);
  // A mistyped path should not cost the whole training.
  if (options.save_state && (!job || job->rank() == 0)) AtomicFile(*options.save_state).leave_room(0);
  summary.load_ms = watch.lap();

  progress.show("compiling, and packing the weights");
  const Model model = model_for(work, options.compile, job, progress);
  Session session(model);
  session.set_seed(options.seed);
  if (options.load_state) {
    session.load_state(*options.load_state);
    batches.resume_from(session);
  }
  const Inputs inputs = batches.at(0);
  session.prepare(inputs);
  summary.compile_ms = watch.lap();

  progress.show("running");
  std::vector<Tensor> outputs = session.run(inputs);
  summary.run_ms = watch.lap();
  const int steps = std::max(options.steps, 1);
  if (options.steps > 0)
    summary.history = run_further_steps(session, work, batches, steps, outputs, progress);
  if (steps > 1) summary.step_ms = watch.lap() / (steps - 1);
  summary.memory_bytes = session.memory_bytes();
  if (work.loss) summary.loss = work.output_names[*work.loss];
  CheckOptions check{options.tolerance, options.seed, steps, [&](int step) { return batches.at(step); }};
  if (options.check && options.load_state) check.first_states = map_safetensors(*options.load_state);
  if (options.check && work.loss) check.last_states = states_of(session);
  if (options.save_state) {
    progress.show("saving the states");
    batches.note_place(session, steps);
    session.save_state(*options.save_state);
  }
  if (options.bench > 0) summary.timing = time_runs(session, inputs, options.bench, progress);
  std::optional<Recording> recording;
  if (options.profile || options.trace) {
    progress.show("recording runs");
    recording = record(options, session, inputs);
  }
  if (options.profile) summary.profile = recording->profile();
  // In a job, this also shows that every rank has finished.
  summary.bytes_received = session.bytes_received();

  const auto check_and_report = [&] {
    if (options.check) {
      progress.show("checking against one device");
      summary.check = check_against_one_device(model, inputs, outputs, check);
    }
    for (size_t i = 0; i < outputs.size(); ++i) summary.outputs.push_back({work.output_names[i], outputs[i]});
    progress.show("writing the results");
    const std::string shardings =
        options.verbose
            ? ShardedProgram(work.programs[0], input_types(inputs), options.compile).report_text() + "\n"
            : "";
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
    if (options->info) {
      const ProgramInfo info = load_info(*options, notes);
      return print_output(options->json ? info_json(info) : to_string(info));
    }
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
