// pir-run: runs a program. docs/tools.md describes it.

#include <chrono>
#include <cmath>
#include <cstdlib>

#include "frontend/weights.h"
#include "interpreter/plan.h"
#include "ir/host_tensor.h"
#include "tools/inputs.h"
#include "tools/json_output.h"
#include "tools/loading.h"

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

// Under mpirun every process would run all the ranks, and write the same files.
void refuse_mpi() {
  for (const char* variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) {
    const char* size = std::getenv(variable);
    if (size != nullptr && std::string_view(size) != "1") {
      fail("MPI is not available in this version; without mpirun, the ranks run as threads");
    }
  }
}

Module load_runnable(const RunOptions& options) {
  Module module = translated(load_module(options));
  if (module.rank)
    fail_at(module.source, "this is the program of rank {} alone; run the global one", *module.rank);
  remove_dead_ops(module);
  if (const Op* parameter = find_missing_weight(module)) {
    fail_at(parameter->location, "the parameter '{}' has no value; {}", parameter->attrs.string("name"),
            options.params.empty() ? "give --params FILE or --params random"
                                   : "it is not in " + options.params.back());
  }
  return module;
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

void run(const RunOptions& options, Notes& notes) {
  refuse_mpi();
  RunSummary summary;
  Stopwatch watch;
  const Program program(load_runnable(options));
  const GivenInputs given(options, program.module(), notes);
  const Inputs inputs = given.tensors();
  summary.load_ms = watch.lap();

  const Model model(program, options.compile);
  Session session(model);
  session.prepare(inputs);
  summary.compile_ms = watch.lap();

  const std::vector<Tensor> outputs = session.run(inputs);
  summary.run_ms = watch.lap();
  summary.bytes_received = session.bytes_received();
  if (options.bench > 0) summary.timing = time_runs(session, inputs, options.bench);
  Recording recording;
  if (options.profile || options.trace) recording = record(options, model, session, inputs);
  if (options.profile) summary.profile.emplace(recording, measure_thread_limits(model));
  if (options.check)
    summary.check = check_against_one_device(*model.impl(), inputs, outputs, options.tolerance);

  const Strings names = program.output_names();
  for (size_t i = 0; i < outputs.size(); ++i) summary.outputs.push_back({names[i], outputs[i]});
  if (options.trace) write_trace(recording, *options.trace, notes);
  if (options.output) write_outputs(summary.outputs, *options.output);
  if (options.verbose) print_shardings(program.module(), given, options.json ? stderr : stdout);
  if (options.json) {
    fmt::print("{}", summary_json(summary));
  } else {
    print_summary(summary);
  }
  if (summary.check && !summary.check->passed) fail_run("the check failed: {}", summary.check->message);
}

}  // namespace
}  // namespace pirogue::tools

int main(int argc, char** argv) {
  using namespace pirogue::tools;
  return run_tool("pir-run", [&](Notes& notes) {
    if (const std::optional<RunOptions> options = parse_run_options(argc, argv)) run(*options, notes);
  });
}
