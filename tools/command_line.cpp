#include "tools/command_line.h"

#include <CLI/CLI.hpp>

#include "interpreter/plugin.h"
#include "ir/error.h"
#include "ir/sharding.h"
#include "ir/suggest.h"

namespace pirogue::tools {
namespace {

constexpr int kMostThreads = 4096;

void add_repeatable(CLI::App& app, const char* name, std::vector<std::string>& values, const char* form,
                    const char* help) {
  app.add_option(name, values, help)->type_name(form)->allow_extra_args(false);
}

std::string version_line() {
  return fmt::format("Pirogue {} (devices: cpu{}; ranks: threads{})", PIROGUE_VERSION,
                     has_plugin("libpirogue_cuda.so") ? ", cuda" : "",
                     has_plugin("libpirogue_mpi.so") ? ", mpi" : "");
}

void add_program_options(CLI::App& app, ProgramOptions& options) {
  app.set_version_flag("--version", version_line);
  app.get_formatter()->column_width(30);
  app.add_option("PROGRAM", options.program, "A .pir, a .pirb, or a Paddle model's file, folder or prefix")
      ->type_name("");
  add_repeatable(app, "--params", options.params, "FILE", "Weights: .safetensors, .pdiparams, or `random`");
  add_repeatable(app, "--input", options.inputs, "[NAME=]VALUE",
                 "An input: FILE.npy, random, or random:1x3x48x192");
  add_repeatable(app, "--lod", options.lods, "[NAME=]0,2,5", "An input's sequence offsets; once a level");
  add_repeatable(app, "--rows", options.rows, "[NAME=]IDS", "A selected-rows input's ids: FILE.npy or 0,4,7");
  app.add_option("--mesh", options.mesh, "The mesh, for a program with none")->type_name("dp=2,tp=2");
  add_repeatable(app, "--shard", options.shards, "'GLOB=[dp,_]'",
                 "Annotates values by name; the last match wins");
  app.add_option("--plan", options.plan, "Meshes and annotations from a file")->type_name("FILE");
  app.add_flag("--auto", options.automatic, "Searches for the annotations that run soonest");
  app.add_option("--ranks", options.ranks, "With --auto, in place of --mesh: chooses the mesh too")
      ->type_name("N")
      ->check(CLI::Range(1, kMaxRanks).description(""));
  app.add_option("--memory-limit", options.memory_limit, "With --auto, for each rank")->type_name("80GB");
  app.add_option("--cluster", options.cluster, "The machines to plan for, or to predict the time on")
      ->type_name("FILE");
}

void check_program_options(const ProgramOptions& options) {
  if (options.program.empty()) fail("PROGRAM is missing; see --help");
  if (options.ranks > 0 && options.mesh) fail("--ranks chooses a mesh, so give either it or --mesh");
  if (options.automatic) return;
  if (options.ranks > 0)
    fail("--ranks needs --auto; without it, give a mesh such as --mesh p={}", options.ranks);
  if (options.memory_limit) fail("--memory-limit needs --auto");
  if (options.save_plan) fail("--save-plan needs --auto");
}

// It measures the machine, and reads no program.
void check_calibration_options(const CLI::App& app) {
  for (const CLI::Option* option : app.get_options()) {
    const std::string name = option->get_name();
    if (option->count() > 0 && name != "--calibrate" && name != "--ranks" && name != "--output")
      fail("--calibrate takes only --ranks and -o, not {}", name);
  }
}

void refuse_extra(const CLI::App& app, const std::string& argument) {
  if (!argument.starts_with('-')) fail("unexpected argument '{}'; see --help", argument);
  std::vector<std::string> known;
  for (const CLI::Option* option : app.get_options()) known.push_back(option->get_name());
  const std::string nearest = suggest(argument.substr(0, argument.find('=')), known);
  fail("unknown option '{}'{}", argument, nearest.empty() ? "; see --help" : nearest);
}

Precision precision_named(const std::string& name) {
  if (name == "f32") return Precision::F32;
  if (name == "tf32") return Precision::TF32;
  if (name == "f16") return Precision::F16;
  if (name == "bf16") return Precision::BF16;
  fail("--precision must be f32, tf32, f16 or bf16, not '{}'", name);
}

bool parse(CLI::App& app, int argc, char** argv) {
  app.allow_extras();
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& answered) {
    app.exit(answered);
    return false;
  } catch (const CLI::ParseError& error) {
    fail("{}; see --help", error.what());
  }
  for (const std::string& argument : app.remaining()) {
    if (argument != "--") refuse_extra(app, argument);
  }
  return true;
}

}  // namespace

std::optional<RunOptions> parse_run_options(int argc, char** argv) {
  RunOptions options;
  std::string device = "cpu";
  std::string precision = "f32";
  CLI::App app("Runs a tensor program, sharded over the ranks of its mesh.", "pir-run");
  add_program_options(app, options);
  app.add_option("--output", options.output, "Writes one .npy for each fetch")->type_name("DIR");
  app.add_option("--device", device, "Where to run")->type_name("cpu|cuda");
  app.add_option("--precision", precision, "Converts the program's f32 products, and what follows them")
      ->type_name("tf32|f16|bf16");
  app.add_option("--threads", options.compile.threads, "The total over all ranks; one a core by default")
      ->type_name("N")
      ->check(CLI::Range(1, kMostThreads).description(""));
  app.add_option("--timeout", options.compile.timeout_seconds,
                 "How long a rank waits for another: 600 by default, 0 for ever")
      ->type_name("SECONDS");
  app.add_flag("--reference-kernels", options.compile.reference_kernels,
               "Uses the plain kernels, and fuses nothing");
  app.add_flag("--check", options.check, "Also runs on one device, and compares");
  app.add_option("--tolerance", options.tolerance, "For --check, relative to a tensor's largest value")
      ->type_name("T");
  app.add_option("--bench", options.bench, "Warms up, then times N runs")
      ->type_name("N")
      ->check(CLI::Range(1, 100'000'000).description(""));
  app.add_flag("--profile", options.profile, "Shows the time of each op, kind of op and rank");
  app.add_option("--trace", options.trace, "Writes a Chrome trace, one track a rank")->type_name("FILE");
  app.add_flag("--json", options.json, "Prints the summary as JSON");
  app.add_flag("-v,--verbose", options.verbose, "Also shows the shardings and the communication");
  app.footer(
      "Examples:\n"
      "  pir-run mlp.pir --params mlp.safetensors --input x=x.npy --output out\n"
      "  pir-run model/ --input random:8x3x48x192 --mesh dp=2 --shard 'x=[dp,_,_,_]' --check\n\n"
      "Exit status: 0 success, 1 the check or the run failed, 2 bad usage or bad input.");
  if (!parse(app, argc, argv)) return std::nullopt;
  check_program_options(options);
  if (device != "cpu" && device != "cuda") fail("--device must be cpu or cuda, not '{}'", device);
  options.compile.device = device == "cuda" ? Device::Cuda : Device::Cpu;
  if (device == "cuda" && (options.profile || options.trace))
    fail("{} times ranks on the CPU only; on CUDA, use Nsight Systems",
         options.profile ? "--profile" : "--trace");
  options.on_gpus = device == "cuda";
  options.compile.precision = precision_named(precision);
  if (options.tolerance && !(*options.tolerance >= 0))
    fail("--tolerance must be 0 or more, not {}", *options.tolerance);
  return options;
}

std::optional<OptOptions> parse_opt_options(int argc, char** argv) {
  OptOptions options;
  CLI::App app("Runs passes on a tensor program, and prints or saves the result.", "pir-opt");
  add_program_options(app, options);
  app.add_option("--save-plan", options.save_plan, "With --auto, writes its plan for --plan to read")
      ->type_name("FILE");
  app.add_flag("--calibrate", options.calibrate, "Measures this machine, and prints a file for --cluster");
  app.add_option("--passes", options.passes, "Those through insert-reshard by default; `none` only converts")
      ->type_name("a,b,c");
  app.add_flag("--print-after-all", options.print_after_all,
               "Prints the program after each pass, to standard error");
  app.add_flag("--timing", options.timing, "Prints each pass's time, to standard error");
  app.add_option("--rank", options.rank, "Gives that rank's own program")->type_name("R");
  app.add_option("-o,--output", options.output, "Saves the program as .pir or .pirb, or the HTML report")
      ->type_name("FILE");
  const CLI::Option* explain = app.add_option("--explain", options.explained,
                                              "Says why each move is there, or draws one value's blocks")
                                   ->type_name("[NAME]")
                                   ->expected(0, 1)
                                   ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  app.add_option("--report", options.report, "Prints the shardings and the communication")
      ->type_name("json|text|html")
      ->check(CLI::IsMember({"json", "text", "html"}).description(""));
  app.footer(
      "Examples:\n"
      "  pir-opt mlp.pir --input x=random:8x768 --explain\n"
      "  pir-opt mlp.pir --input x=random:8x768 --report html -o mlp.html\n"
      "  pir-opt model/ --passes none -o model.pirb\n\n"
      "Exit status: 0 success, 1 a pass failed, 2 bad usage or bad input.");
  app.callback([&] {
    options.explain = explain->count() > 0;
    // In `pir-opt --explain mlp.pir` the word after --explain is the program.
    const bool is_a_word = std::find(argv, argv + argc, options.explained) != argv + argc;
    if (options.program.empty() && is_a_word) std::swap(options.program, options.explained);
  });
  if (!parse(app, argc, argv)) return std::nullopt;
  if (options.calibrate) {
    check_calibration_options(app);
    return options;
  }
  check_program_options(options);
  if (options.report == "json" && !options.explained.empty())
    fail("--explain {} draws a value, which JSON cannot hold; leave the name out", options.explained);
  const std::string output = options.output.value_or("");
  if (options.report == "html" && (output.ends_with(".pir") || output.ends_with(".pirb")))
    fail("with --report html, -o names the page, not a program such as '{}'", output);
  return options;
}

}  // namespace pirogue::tools
