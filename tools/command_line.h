#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pirogue/model.h"
#include "pirogue/train.h"
#include "pirogue/weights.h"

namespace pirogue::tools {

// What both tools take.
struct ProgramOptions {
  std::string program;
  std::vector<std::string> params;
  std::vector<std::string> inputs;
  std::vector<std::string> lods;
  std::vector<std::string> rows;
  std::optional<std::string> mesh;
  std::vector<std::string> shards;
  std::optional<std::string> plan;

  bool automatic = false;
  int ranks = 0;  // for which to choose a mesh
  int stages = 0;
  std::optional<std::string> memory_limit;
  std::optional<std::string> cluster;
  std::optional<std::string> minimize;
  TrainOptions training;
  // These replace their parts of the program's schedule, if they are given.
  int zero = -1;
  std::vector<std::string> recompute;
  int micro_batches = 0;
  std::optional<Schedule::Order> order;
  int batch = 0;  // with none, each step takes the inputs whole
  std::optional<WeightFormat> weights;
  CompileOptions compile;
};

struct RunOptions : ProgramOptions {
  std::optional<std::string> output;
  bool info = false;
  bool check = false;
  std::optional<double> tolerance;
  int steps = 0;  // with none there is one run, and no history
  uint64_t seed = 0;
  std::optional<std::string> save_state;
  std::optional<std::string> load_state;
  int bench = 0;
  bool profile = false;
  std::optional<std::string> trace;
  bool json = false;
  bool verbose = false;
  bool no_mpi = false;
};

struct OptOptions : ProgramOptions {
  std::optional<std::string> save_plan;
  std::optional<std::string> passes;
  bool print_after_all = false;
  bool timing = false;
  bool calibrate = false;
  std::optional<int> rank;
  std::optional<std::string> output;
  bool explain = false;
  std::string explained;  // the one value to explain, if any
  std::string report;     // "json", "text", "html" or empty
};

// These fail on bad usage, and give nothing once they have answered --help or --version.
std::optional<RunOptions> parse_run_options(int argc, char** argv);
std::optional<OptOptions> parse_opt_options(int argc, char** argv);

}  // namespace pirogue::tools
