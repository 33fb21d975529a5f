#pragma once

#include "ir/module.h"
#include "tools/command_line.h"
#include "tools/inputs.h"
#include "tools/progress.h"
#include "tools/tool.h"

namespace pirogue::tools {

// Gives the program the meshes and annotations that the options name or --auto finds. Returns the text of the
// plan that --auto has found, if any. It may translate the program, and so comes after `add_weights`.
std::string add_shardings(Module& module, const ProgramOptions& options, const GivenInputs& inputs,
                          Progress& progress, Notes& notes);

// Gives it the weights that --params names, or else those beside `path`, from which it was read.
void add_weights(Module& module, const ProgramOptions& options, const std::string& path, Notes& notes);

// A copy in which `legacy.*` ops have become Pirogue's own.
Module translated(Module module);

}  // namespace pirogue::tools
