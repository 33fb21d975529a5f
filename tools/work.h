#pragma once

// From pir-run's options to what the public API takes.

#include <optional>
#include <vector>

#include "pirogue/inspect.h"
#include "pirogue/job.h"
#include "tools/command_line.h"
#include "tools/progress.h"
#include "tools/tool.h"

namespace pirogue::tools {

// What is to be run, and on what.
struct Work {
  std::vector<Program> programs;  // the global one, or those of the ranks that this process runs
  std::vector<std::string> output_names;
  Inputs inputs;               // of all steps
  std::optional<size_t> loss;  // which output it is, if the program trains
};

// `own_rank` is that of a process in a job.
Work load_work(const RunOptions& options, std::optional<int> own_rank, Progress& progress, Notes& notes);

// For --info, which needs no weights. The outputs' types follow from the inputs that are given, if any are.
ProgramInfo load_info(const RunOptions& options, Notes& notes);

// Unlike a library's model, it gives a job's outputs to the first process alone, and ends the process at once
// if a thread rank times out.
Model model_for(const Work& work, const CompileOptions& options, const std::optional<Job>& job,
                Progress& progress);

}  // namespace pirogue::tools
