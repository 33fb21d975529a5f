#pragma once

#include <string>

#include "tools/sharding_report.h"

namespace pirogue::tools {

// The report as one HTML page that needs nothing else. `planned` is the global program after
// `insert-reshard`. The page opens on `chosen`, or on a value of its own choice if that is kNoValue.
std::string report_html(const ShardingReport& report, const Module& planned, ValueId chosen);

}  // namespace pirogue::tools
