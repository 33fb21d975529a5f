#pragma once

#include "frontend/annotations.h"
#include "tools/command_line.h"
#include "tools/tool.h"

namespace pirogue::tools {

// Does what --auto, --cluster and the options that go with them ask. `annotations` are the user's, not yet
// applied to `module`. With --auto the search's are appended, and the mesh that it has chosen is added.
void plan(const ProgramOptions& options, Module& module, std::vector<Annotation>& annotations, Notes& notes);

// For --calibrate: prints a cluster file for this machine, or saves it.
void calibrate_machine(const OptOptions& options);

}  // namespace pirogue::tools
