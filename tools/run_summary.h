#pragma once

#include <map>
#include <optional>
#include <vector>

#include "pirogue/inspect.h"
#include "tools/output_files.h"

namespace pirogue::tools {

// What pir-run has to tell.
struct RunSummary {
  // By the name of each output of one element, its value in each run.
  using History = std::map<std::string, Tensor>;

  struct Timing {
    double median_ms = 0;
    double min_ms = 0;
  };

  std::vector<Output> outputs;
  std::optional<History> history;
  double load_ms = 0;
  double compile_ms = 0;
  double run_ms = 0;              // the first run
  std::optional<double> step_ms;  // the mean of the steps after that
  std::string loss;               // the output that training lowers, if any
  std::vector<int64_t> bytes_received;
  std::vector<int64_t> memory_bytes;
  std::optional<Timing> timing;
  std::optional<Profile> profile;
  std::optional<CheckResult> check;
};

// For people. tools/json_output.h has the same for scripts.
std::string summary_text(const RunSummary& summary);

}  // namespace pirogue::tools
