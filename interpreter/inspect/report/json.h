#pragma once

#include <string>

#include "interpreter/inspect/report/sharding_report.h"

namespace pirogue {

// In quotes, with what needs it escaped.
std::string json_string(const std::string& text);

// Scripts depend on its field names; docs/tools.md lists them.
std::string report_json(const ShardingReport& report, bool explain);

}  // namespace pirogue
