#include "tools/command_line.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <filesystem>

#include "frontend/paddle/paddle.h"
#include "ir/sharding/sharding.h"
#include "ir/support/error.h"
#include "ir/support/limits.h"
#include "tools/arguments.h"

namespace pirogue::tools {
namespace {

constexpr int kMostBenchRuns = 10'000'000;

void add_repeatable(CLI::App& app, const char* name, std::vector<std::string>& values, const char* form,
                    const char* help) {
  app.add_option(name, values, help)->type_name(form)->allow_extra_args(false);
}

void add_program_options(CLI::App& app, ProgramOptions& options) {
  app.add_option("PROGRAM", options.program, "A .pir, a .pirb, or a Paddle model's file, folder or prefix")
      ->type_name("");
  add_repeatable(app, "--params", options.params, "FILE",
                 "Weights: .safetensors, .pdiparams, .npz, a folder, or `random`");
  add_repeatable(app, "--input", options.inputs, "[NAME=]VALUE",
                 "FILE.npy, FILE.npz, [[320,320]], random, or random:1x3x48x192");
  add_repeatable(app, "--lod", options.lods, "[NAME=]0,2,5", "An input's sequence offsets; once a level");
  add_repeatable(app, "--rows", options.rows, "[NAME=]IDS", "A selected-rows input's ids: FILE.npy or 0,4,7");
  app.add_option("--mesh", options.mesh, "The mesh, for a program with none")->type_name("dp=2,tp=2");
  add_repeatable(app, "--shard", options.shards, "'GLOB=[dp,_]'",
                 "Annotates values by name; the last match wins");
  app.add_option("--plan", options.plan, "Meshes and annotations from a file")->type_name("FILE");
  app.add_flag("--auto", options.automatic, "Searches for the annotations that run soonest");
  add_count(app, "--ranks", options.ranks, 1, kMaxRanks,
            "With --auto, in place of --mesh: chooses the mesh too");
  add_count(app, "--stages", options.stages, 1, static_cast<int>(kMaxMeshes) - 1,
            "With --auto, also cuts the program into a pipeline");
  app.add_option("--memory-limit", options.memory_limit, "With --auto, for each rank")->type_name("80GB");
  app.add_option("--cluster", options.cluster, "The machines to plan for, or to predict the time on")
      ->type_name("FILE");
  app.add_option("--minimize", options.minimize, "Makes each run a training step on that output")
      ->type_name("OUTPUT");
  add_repeatable(app, "--train", options.training.parameters, "GLOB",
                 "The parameters to train; by default all");
  const auto read_optimizer = [&](const std::string& text) {
    options.training.optimizer = located("--optimizer", "", [&] { return Optimizer::parse(text); });
  };
  app.add_option_function<std::string>("--optimizer", read_optimizer,
                                       "sgd, momentum, adam (the default) or adamw")
      ->type_name("NAME[:lr=V,...]");
  app.add_option("--clip-norm", options.training.clip_norm, "Clips the gradients by their global norm")
      ->type_name("C");
  add_count(app, "--batch", options.batch, 1, std::numeric_limits<int>::max(),
            "Each step takes the next N rows of the inputs, going round");
  add_count(app, "--zero", options.zero, 0, 3,
            "Splits the moments (1), also the gradients (2), also the parameters (3)");
  add_repeatable(app, "--recompute", options.recompute, "GLOB", "Values to make again in the backward pass");
  add_count(app, "--micro-batches", options.micro_batches, 1, 4096, "Splits the inputs' dim 0 in time");
  add_choice(app, "--schedule", {"1f1b", "gpipe"}, "The order of the micro-batches",
             [&](size_t choice) { options.order = static_cast<Schedule::Order>(choice); });
  add_choice(app, "--device", {"cpu", "cuda"}, "What the program is to run on",
             [&](size_t choice) { options.compile.device = static_cast<Device>(choice); });
  add_choice(app, "--precision", {"f32", "tf32", "f16", "bf16"},
             "Converts the program's f32 products, and what follows them",
             [&](size_t choice) { options.compile.precision = static_cast<Precision>(choice); });
  add_choice(app, "--weights", {"bf16", "f16", "int8", "int4"},
             "How the weights of products and embeddings are stored",
             [&](size_t choice) { options.weights = static_cast<WeightFormat>(choice); });
  app.add_flag("--reference-kernels", options.compile.reference_kernels,
               "Uses the plain kernels, and fuses nothing");
}

void check_program_options(const CLI::App& app, const ProgramOptions& options) {
  if (options.program.empty()) fail("PROGRAM is missing; see --help");
  std::error_code ignored;
  if (const std::string hint = suggest_option(app, options.program);
      !hint.empty() && !std::filesystem::exists(options.program, ignored) &&
      !is_paddle_model(options.program)) {
    fail("there is no file '{}'{}", options.program, hint);
  }
  for (const char* name : {"--train", "--optimizer", "--clip-norm"}) {
    if (app.count(name) > 0 && !options.minimize) fail("{} needs --minimize", name);
  }
  if (app.count("--clip-norm") > 0 && !(options.training.clip_norm > 0))
    fail("--clip-norm must be more than 0, not {}", options.training.clip_norm);
  if (options.ranks > 0 && options.mesh) fail("--ranks chooses a mesh, so give either it or --mesh");
  if (options.automatic) return;
  if (options.ranks > 0)
    fail("--ranks needs --auto; without it, give a mesh such as --mesh p={}", options.ranks);
  if (options.memory_limit) fail("--memory-limit needs --auto");
  if (options.stages > 0) fail("--stages needs --auto; without it, give each stage a mesh in a --plan");
}

// Its `app` refers to its other members.
struct RunCommand {
  RunCommand();
  RunOptions checked();

  RunOptions options;
  CLI::App app{"Runs a tensor program, sharded over the ranks of its mesh.", "pir-run"};
};

RunCommand::RunCommand() {
  add_program_options(app, options);
  app.add_flag("--info", options.info, "Lists the inputs, outputs, ops and weights, and runs nothing");
  app.add_option("--output", options.output, "Writes one .npy for each fetch")->type_name("DIR");
  add_count(app, "--threads", options.compile.threads, 1, kMostThreads,
            "The total over all ranks; one a core by default");
  app.add_option("--timeout", options.compile.timeout_seconds,
                 "How long a rank waits for another: 600 by default, 0 for ever")
      ->type_name("SECONDS");
  app.add_flag("--no-mpi", options.no_mpi, "Runs on its own, even under a launcher");
  add_count(app, "--steps", options.steps, 1, kMostBenchRuns,
            "Runs one session N times, and gives the last outputs");
  add_seed(app, "--seed", options.seed, "Of the random ops that have no seed of their own");
  app.add_option("--load-state", options.load_state, "Starts from the states of a checkpoint")
      ->type_name("FILE");
  app.add_option("--save-state", options.save_state, "Writes the states after the last step, as .safetensors")
      ->type_name("FILE");
  app.add_flag("--check", options.check, "Also runs on one device with the plain kernels, and compares");
  app.add_option("--tolerance", options.tolerance, "For --check, the relative error that is allowed")
      ->type_name("T");
  add_count(app, "--bench", options.bench, 1, kMostBenchRuns, "Warms up, then times N runs");
  app.add_flag("--profile", options.profile, "Shows the time of each op, kind of op and rank");
  app.add_option("--trace", options.trace, "Writes a Chrome trace, one track a rank")->type_name("FILE");
  app.add_flag("--json", options.json, "Prints the summary as JSON");
  app.add_flag("-v,--verbose", options.verbose, "Also shows the shardings and the communication");
  app.footer(R"(Examples:
  Run a program on your data, and save its outputs:
    pir-run mlp.pir --params mlp.safetensors --input x=x.npy --output out
  Split a Paddle model's batch over two ranks, and compare with one:
    pir-run model/ --input random:8x3x48x192 --mesh dp=2 --shard 'x=[dp,_,_,_]' --check
  Search for a sharding on four ranks, and time it:
    pir-run model/ --input inputs.npz --ranks 4 --auto --bench 20
  Train a program that has a loss, and keep what it has learnt:
    pir-run net.pirb --input data.npz --minimize loss --batch 32 --steps 1000 --save-state net.safetensors

Exit status: 0 success, 1 the check or the run failed, 2 bad usage or bad input.)");
}

RunOptions RunCommand::checked() {
  check_program_options(app, options);
  if (options.tolerance && !(*options.tolerance >= 0))
    fail("--tolerance must be 0 or more, not {}", *options.tolerance);
  if (!(options.compile.timeout_seconds >= 0))
    fail("--timeout must be 0 or more seconds, not {}", options.compile.timeout_seconds);
  return options;
}

// Its `app` refers to its other members.
struct OptCommand {
  OptCommand();
  OptOptions checked();

  OptOptions options;
  int rank = 0;
  CLI::App app{"Runs passes on a tensor program, and prints or saves the result.", "pir-opt"};
};

OptCommand::OptCommand() {
  add_program_options(app, options);
  app.add_option("--save-plan", options.save_plan, "With --auto, writes its plan for --plan to read")
      ->type_name("FILE");
  app.add_flag("--calibrate", options.calibrate, "Measures this machine, and prints a file for --cluster");
  app.add_option("--passes", options.passes,
                 "Those through place-moves by default; or `all`, or `none` to convert")
      ->type_name("a,b,c");
  app.add_flag("--print-after-all", options.print_after_all,
               "Prints the program after each pass, to standard error");
  app.add_flag("--timing", options.timing, "Prints each pass's time, to standard error");
  add_count(app, "--rank", rank, 0, kMaxRanks - 1, "Gives that rank's own program")->type_name("R");
  app.add_option("-o,--output", options.output, "Saves the program as .pir or .pirb, or the HTML report")
      ->type_name("FILE");
  app.add_option("--explain", options.explained, "Says why each move is there, or draws one value's blocks")
      ->type_name("[NAME]")
      ->expected(0, 1)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  add_choice(app, "--report", options.report, {"json", "text", "html"},
             "Prints the shardings and the communication");
  app.footer(R"(Examples:
  Say what moves between ranks and why, in the terminal or as a page:
    pir-opt mlp.pir --input x=random:8x768 --explain
    pir-opt mlp.pir --input x=random:8x768 --report html -o mlp.html
  Search for a sharding on eight ranks, and keep it for --plan:
    pir-opt model/ --input random:16x3x224x224 --ranks 8 --auto --save-plan model.plan
  Convert a Paddle model into one file, with its weights:
    pir-opt model/ --passes none -o model.pirb

Exit status: 0 success, 1 a pass or a write failed, 2 bad usage or bad input.)");
}

// It measures the machine, and reads no program.
void check_calibration_options(const CLI::App& app) {
  for (const CLI::Option* option : app.get_options()) {
    const std::string name = option->get_name();
    if (option->count() > 0 && name != "--calibrate" && name != "--ranks" && name != "--output")
      fail("--calibrate takes only --ranks and -o, not {}", name);
  }
}

OptOptions OptCommand::checked() {
  options.explain = app.count("--explain") > 0;
  if (app.count("--rank") > 0) options.rank = rank;
  if (options.calibrate) {
    check_calibration_options(app);
    return options;
  }
  check_program_options(app, options);
  if (options.save_plan && !options.automatic) fail("--save-plan needs --auto");
  if (options.report == "json" && !options.explained.empty())
    fail("--explain {} draws a value, which JSON cannot hold; leave the name out", options.explained);
  const std::string output = options.output.value_or("");
  const bool names_a_program = output.ends_with(".pir") || output.ends_with(".pirb");
  if (options.report == "html" && names_a_program)
    fail("with --report html, -o names the page, not a program such as '{}'", output);
  if (options.output && options.report != "html" && !names_a_program) {
    fail_at(output, "-o saves the program, as .pir or as .pirb{}",
            options.report.empty() ? "" : "; to keep the report, redirect standard output");
  }
  return options;
}

}  // namespace

std::optional<RunOptions> parse_run_options(int argc, char** argv) {
  RunCommand command;
  const OptCommand sibling;
  if (!parse_arguments(command.app, argc, argv, &sibling.app)) return std::nullopt;
  return command.checked();
}

std::optional<OptOptions> parse_opt_options(int argc, char** argv) {
  OptCommand command;
  const RunCommand sibling;
  if (!parse_arguments(command.app, argc, argv, &sibling.app)) return std::nullopt;
  // In `pir-opt --explain mlp.pir` the word after --explain is the program.
  OptOptions& options = command.options;
  const bool is_a_word = std::find(argv, argv + argc, options.explained) != argv + argc;
  if (options.program.empty() && is_a_word) std::swap(options.program, options.explained);
  return command.checked();
}

}  // namespace pirogue::tools
