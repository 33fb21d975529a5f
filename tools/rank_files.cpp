#include "tools/rank_files.h"

#include <cstdio>

#include "frontend/data/random.h"
#include "frontend/program_file.h"
#include "interpreter/saved_ranks.h"
#include "passes/pass.h"
#include "tools/loading.h"

namespace pirogue::tools {
namespace {

constexpr std::string_view kPlaceholder = "{rank}";

Module load_one(ProgramOptions options, int rank, Notes& notes) {
  options.program = path_of_rank(options.program, rank);
  Module module = load_module(options, notes);
  if (!module.rank) return module;
  if (std::count(options.params.begin(), options.params.end(), "random") > 0)
    fail_at(module.source,
            "--params random needs the global program; give it to pir-opt when saving the ranks");
  if (options.plan || !options.shards.empty())
    fail_at(module.source, "the program of a rank is sharded already, and takes no --shard or --plan");
  return module;
}

}  // namespace

bool names_all_ranks(const std::string& path) { return path.find(kPlaceholder) != std::string::npos; }

std::string path_of_rank(std::string path, int rank) {
  while (names_all_ranks(path))
    path.replace(path.find(kPlaceholder), kPlaceholder.size(), std::to_string(rank));
  return path;
}

void add_origin(const Module& global, Module& local) {
  std::optional<Op> origin = origin_op(global);
  if (!origin) return;
  // What `--input random` draws depends on ops that a rank may not have.
  Ints ranges;
  for (const Op* data : ops_named(global, "data")) {
    const Range range = random_range(global, *data);
    ranges.insert(ranges.end(), {range.begin, range.end});
  }
  origin->attrs.set("random_ranges", ranges);
  local.body.ops.push_back(std::move(*origin));
}

void write_rank_program(Module local, const std::string& path) {
  if (path.ends_with(".pirb")) keep_own_weights(local);
  write_program(local, path_of_rank(path, *local.rank));
}

void write_all_ranks(const Module& global, const std::string& pattern) {
  Module stamp;
  add_origin(global, stamp);
  if (stamp.body.ops.empty())
    fail_at(global.source,
            "it has sequence offsets, which no file keeps, so its ranks cannot be saved to run");
  PassContext context;
  try {
    for (; context.rank < global.rank_count(); ++context.rank) {
      Module local = global;
      PassManager({"partition"}).run(local, context);
      local.body.ops.push_back(stamp.body.ops[0]);
      write_rank_program(std::move(local), pattern);
    }
  } catch (...) {
    for (int rank = 0; rank < context.rank; ++rank) std::remove(path_of_rank(pattern, rank).c_str());
    throw;
  }
}

std::vector<Module> load_programs(const ProgramOptions& options, std::optional<int> own_rank, Notes& notes) {
  std::vector<Module> programs;
  programs.push_back(load_one(options, own_rank.value_or(0), notes));
  if (own_rank || !programs[0].rank) return programs;
  if (!names_all_ranks(options.program) && programs[0].rank_count() > 1) {
    fail_at(
        programs[0].source,
        "this is the program of rank {} alone; use mpirun, or name all ranks, as in 'model.{{rank}}.pirb'",
        *programs[0].rank);
  }
  for (int rank = 1; rank < programs[0].rank_count(); ++rank)
    programs.push_back(load_one(options, rank, notes));
  return programs;
}

}  // namespace pirogue::tools
