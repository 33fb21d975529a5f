#pragma once

#include <string>

#include "interpreter/inspect/report/sharding_report.h"

namespace pirogue {

// The report as one HTML page that needs nothing else. `sharded` is the global program after
// `insert-reshard`. The page opens on `chosen`, or on a value of its own choice if that is kNoValue.
std::string report_html(const ShardingReport& report, const Module& sharded, ValueId chosen);

}  // namespace pirogue
