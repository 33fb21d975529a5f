#pragma once

#include <CLI/CLI.hpp>
#include <functional>

#include "examples/common/decoder.h"
#include "examples/common/fine_tuning.h"
#include "tools/arguments.h"
#include "tools/progress.h"
#include "tools/tool.h"

namespace examples {

using pirogue::tools::add_choice;
using pirogue::tools::add_count;
using pirogue::tools::Progress;

inline constexpr int kMostTokens = 1 << 30;

inline void add_training_options(CLI::App& app, FineTuning& tuning, bool& with_loss) {
  constexpr int kMost = 1 << 24;
  app.add_flag("--with-loss", with_loss, "Saves the program from ids and labels to their loss")
      ->needs("--save");
  CLI::Option* train = app.add_option("--train", tuning.text_file, "First fine-tunes the model on this text")
                           ->type_name("FILE");
  add_count(app, "--steps", tuning.steps, 1, kMost, "Of training: 20 by default")->needs(train);
  add_count(app, "--windows", tuning.batch, 1, kMost,
            "How many stretches of the text a step takes: 4 by default")
      ->needs(train);
  add_count(app, "--window", tuning.window, 1, kMost, "How many tokens each has: 64 by default")
      ->needs(train);
  app.add_option("--optimizer", tuning.optimizer, "As pir-run takes it: adamw:lr=1e-4 by default")
      ->needs(train);
}

// Parses the command line and does the work. Returns the exit status: 2 for bad usage or bad input, and 1 for
// a failed run. Under mpirun each process is one rank.
inline int run_command(CLI::App& app, int argc, char** argv,
                       const std::function<void(const Ranks&, Progress&)>& work) {
  Ranks ranks;
  add_count(app, "--threads", ranks.options.threads, 1, pirogue::tools::kMostThreads,
            "The total over a process's ranks; one a core by default");
  app.add_option("--timeout", ranks.options.timeout_seconds,
                 "How long a rank waits for another: 600 by default, 0 for ever")
      ->type_name("SECONDS");
  add_choice(app, "--device", {"cpu", "cuda"}, "What the ranks run on",
             [&](size_t choice) { ranks.options.device = static_cast<pirogue::Device>(choice); });
  add_choice(app, "--weights", {"bf16", "f16", "int8", "int4"},
             "How the weights are stored: as the file has them by default",
             [&](size_t choice) { ranks.weights = static_cast<pirogue::WeightFormat>(choice); });
  const CLI::Option* no_mpi = app.add_flag("--no-mpi")->description("Runs on its own, even under a launcher");
  return pirogue::tools::run_tool(app.get_name(), [&](pirogue::tools::Notes&) {
    if (!pirogue::tools::parse_arguments(app, argc, argv)) return;
    if (no_mpi->count() == 0) ranks.job = pirogue::Job::launched(ranks.options.timeout_seconds);
    try {
      Progress progress(ranks.has_first());
      work(ranks, progress);
    } catch (const std::exception& error) {
      if (ranks.job) ranks.job->abort(error);
      throw;
    }
  });
}

}  // namespace examples
