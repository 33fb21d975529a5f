#pragma once

#include "ir/module.h"
#include "tools/command_line.h"

namespace pirogue::tools {

// The program with the weights, meshes and annotations that the options give it.
Module load_module(const ProgramOptions& options);

// A copy in which `legacy.*` ops have become Pirogue's own.
Module translated(Module module);

}  // namespace pirogue::tools
