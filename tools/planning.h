#pragma once

// What --auto, --cluster and --calibrate do. `given` are the user's annotations, not yet applied to `module`.

#include "passes/auto/find_plan.h"
#include "tools/command_line.h"
#include "tools/inputs.h"
#include "tools/progress.h"

namespace pirogue::tools {

FoundPlan search_plan(const ProgramOptions& options, const Module& module,
                      const std::vector<Annotation>& given, const GivenInputs& inputs, Progress& progress);
// Its first lines, to show.
std::string plan_note(const FoundPlan& found);

// The time and the memory that the program would take as it is annotated.
std::string prediction_note(const ProgramOptions& options, const Module& module,
                            const std::vector<Annotation>& given, const GivenInputs& inputs);

// A cluster file for this machine.
std::string calibration_text(const ProgramOptions& options, Progress& progress);

}  // namespace pirogue::tools
