// pir-run: runs a program. docs/tools.md describes it.

#include <chrono>
#include <cmath>
#include <cstdlib>
#include <mutex>

#include "frontend/weights.h"
#include "interpreter/comm/job_impl.h"
#include "interpreter/model_impl.h"
#include "interpreter/saved_ranks.h"
#include "ir/host_tensor.h"
#include "tools/inputs.h"
#include "tools/json_output.h"
#include "tools/loading.h"
#include "tools/rank_files.h"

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

// A thread cannot be stopped in a kernel, so a run that has timed out might not return.
void exit_on_failed_run(const Error& error) {
  if (error.kind() != Error::Kind::RunFailed) return;
  static std::once_flag once;
  std::call_once(once, [&] { std::_Exit(run_tool("pir-run", [&](Notes&) { throw error; })); });
}

Model compile(const std::vector<Module>& programs, const CompileOptions& options,
              const std::optional<Job>& job) {
  if (job) return compile_for(*job, programs[0], options, Outputs::OnFirstRank);
  Machine machine = machine_for(options);
  if (programs[0].rank_count() > 1) machine.on_failure = exit_on_failed_run;
  return Model(make_model(programs, std::move(machine)));
}

RunSummary::Timing time_runs(Session& session, const Inputs& inputs, int count) {
  constexpr int kWarmUps = 2;
  for (int i = 0; i < kWarmUps; ++i) session.run(inputs);
  std::vector<double> times(count);
  Stopwatch watch;
  for (double& time : times) {
    session.run(inputs);
    time = watch.lap();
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

// "[0.25, 1, -3.5, ...]".
std::string preview(const Tensor& tensor) {
  constexpr int64_t kShown = 6;
  const Tensor head = Tensor::wrap(tensor.dtype(), {std::min(tensor.size(), kShown)}, tensor.data());
  Strings items;
  if (is_complex(head.dtype())) {
    const Tensor wide = converted(head, DType::C128);
    for (const std::complex<double> item : wide.values<std::complex<double>>()) {
      items.push_back(fmt::format("{:.5g}{:+.5g}i", item.real(), item.imag()));
    }
  } else if (is_float(head.dtype())) {
    for (const double item : to_doubles(head)) items.push_back(fmt::format("{:.5g}", item));
  } else {
    for (const int64_t item : to_ints(head)) items.push_back(std::to_string(item));
  }
  if (tensor.size() > kShown) items.emplace_back("...");
  std::string text;
  for (const std::string& item : items) text += (text.empty() ? "" : ", ") + item;
  return "[" + text + "]";
}

void print_summary(const RunSummary& summary) {
  for (const Output& output : summary.outputs) {
    const Tensor& value = output.value;
    fmt::print("output    {} : {} = {}\n", output.name, to_string(type_of(value)),
               value.is_list() ? fmt::format("{} items", value.items().size()) : preview(value));
    for (const Ints& level : value.lod())
      fmt::print("          offsets {}\n", preview(Tensor::of({std::ssize(level)}, level)));
    for (const std::string& file : output.files) fmt::print("          -> {}\n", file);
  }
  if (summary.bytes_received.size() > 1) fmt::print("received  {}\n", bytes_by_rank(summary.bytes_received));
  fmt::print("time      load {:.1f} ms, compile {:.1f} ms, first run {:.2f} ms\n", summary.load_ms,
             summary.compile_ms, summary.run_ms);
  if (summary.timing) {
    fmt::print("bench     median {:.3f} ms, min {:.3f} ms\n", summary.timing->median_ms,
               summary.timing->min_ms);
  }
  if (summary.check) {
    fmt::print("check     {}: the largest difference from one device is {:.3g}\n",
               summary.check->passed ? "passed" : "FAILED", summary.check->max_abs_error);
  }
  if (summary.profile) fmt::print("{}", profile_text(*summary.profile));
}

void print_shardings(const Module& module, const GivenInputs& given, std::FILE* stream) {
  Module planned = module;
  PassManager(PassManager::pipeline("canonicalize", "insert-reshard"))
      .run(planned, context_for(tuned_cpu_kernels(), given.types()));
  fmt::print(stream, "{}\n", report_text(ShardingReport(module, planned, true)));
}

void run(const RunOptions& options, const std::optional<Job>& job, Notes& notes) {
  RunSummary summary;
  Stopwatch watch;
  std::vector<Module> programs =
      load_programs(options, job ? std::optional(job->rank()) : std::nullopt, notes);
  for (Module& program : programs) program = runnable(std::move(program), options);
  const Module global = programs[0].rank ? interface_of(programs[0]) : programs[0];
  const GivenInputs given(options, global, notes);
  const Inputs inputs = given.tensors();
  summary.load_ms = watch.lap();

  const Model model = compile(programs, options.compile, job);
  Session session(model);
  session.prepare(inputs);
  summary.compile_ms = watch.lap();

  const std::vector<Tensor> outputs = session.run(inputs);
  summary.run_ms = watch.lap();
  if (options.bench > 0) summary.timing = time_runs(session, inputs, options.bench);
  Recording recording;
  if (options.profile || options.trace) recording = record(options, model, session, inputs);
  if (options.profile) summary.profile.emplace(recording, measure_thread_limits(model));
  // In a job, this also shows that every rank has finished.
  summary.bytes_received = session.bytes_received();

  const auto check_and_report = [&] {
    if (options.check)
      summary.check = check_against_one_device(*model.impl(), inputs, outputs, options.tolerance);
    for (const Op* fetch : ops_named(global, "fetch"))
      summary.outputs.push_back({fetch->attrs.string("name"), outputs[summary.outputs.size()]});
    if (options.trace) write_trace(recording, *options.trace, notes);
    if (options.output) write_outputs(summary.outputs, *options.output);
    if (options.verbose) print_shardings(global, given, options.json ? stderr : stdout);
    if (options.json) {
      fmt::print("{}", summary_json(summary));
    } else {
      print_summary(summary);
    }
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
    job = launched_job(JobUser::Tool, options->compile.timeout_seconds);
    run(*options, job, notes);
  } catch (const std::exception& error) {
    if (!options) job = launched_job(JobUser::Tool);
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
