#pragma once

// The JSON that pir-run prints. Scripts depend on its field names; docs/tools.md lists them.

#include <string>

#include "pirogue/inspect.h"
#include "tools/run_summary.h"

namespace pirogue::tools {

std::string summary_json(const RunSummary& summary);
std::string info_json(const ProgramInfo& info);

}  // namespace pirogue::tools
