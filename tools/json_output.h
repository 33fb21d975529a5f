#pragma once

// The JSON that the tools print. Scripts depend on its field names; docs/tools.md lists them.

#include <string>

#include "tools/run_summary.h"
#include "tools/sharding_report.h"

namespace pirogue::tools {

// In quotes, with what needs it escaped.
std::string json_string(const std::string& text);

std::string summary_json(const RunSummary& summary);
std::string report_json(const ShardingReport& report, bool explain);

}  // namespace pirogue::tools
