#pragma once

#include "ir/module.h"
#include "tools/command_line.h"
#include "tools/tool.h"

namespace pirogue::tools {

// The program with the weights, meshes and annotations that the options give it or --auto finds.
Module load_module(const ProgramOptions& options, Notes& notes);

// A copy in which `legacy.*` ops have become Pirogue's own.
Module translated(Module module);

}  // namespace pirogue::tools
