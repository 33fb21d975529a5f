#include "tools/rank_files.h"

#include "frontend/data/random.h"
#include "frontend/program_file.h"
#include "interpreter/saved_ranks.h"
#include "passes/pass.h"

namespace pirogue::tools {
namespace {

constexpr std::string_view kPlaceholder = "{rank}";

Module read_for_rank(const ProgramOptions& options, int rank) {
  Module module = read_program(path_of_rank(options.program, rank));
  if (!module.rank) return module;
  if (std::count(options.params.begin(), options.params.end(), "random") > 0)
    fail_at(module.source,
            "--params random needs the global program; give it to pir-opt when saving the ranks");
  if (options.plan || !options.shards.empty())
    fail_at(module.source, "the program of a rank is sharded already, and takes no --shard or --plan");
  return module;
}

void save_rank_program(Module local, const std::string& pattern, StagedFiles& files) {
  if (pattern.ends_with(".pirb")) keep_own_weights(local);
  const std::string path = path_of_rank(pattern, *local.rank);
  write_program(local, path, files.add(path));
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

void save_program(const Module& module, const std::string& path, StagedFiles& files, Progress& progress) {
  progress.show("saving the program");
  if (module.rank) return save_rank_program(module, path, files);
  if (!names_all_ranks(path)) return write_program(module, path, files.add(path));
  Module stamp;
  add_origin(module, stamp);
  if (stamp.body.ops.empty())
    fail_at(module.source,
            "it has sequence offsets, which no file keeps, so its ranks cannot be saved to run");
  for (PassContext context; context.rank < module.rank_count(); ++context.rank) {
    progress.show(fmt::format("saving the ranks' programs, {} of {}", context.rank + 1, module.rank_count()));
    Module local = module;
    PassManager({"partition"}).run(local, context);
    local.body.ops.push_back(stamp.body.ops[0]);
    save_rank_program(std::move(local), path, files);
  }
}

std::vector<Module> read_programs(const ProgramOptions& options, std::optional<int> own_rank) {
  std::vector<Module> programs;
  programs.push_back(read_for_rank(options, own_rank.value_or(0)));
  if (own_rank || !programs[0].rank) return programs;
  if (!names_all_ranks(options.program) && programs[0].rank_count() > 1) {
    fail_at(
        programs[0].source,
        "this is the program of rank {} alone; use mpirun, or name all ranks, as in 'model.{{rank}}.pirb'",
        *programs[0].rank);
  }
  for (int rank = 1; rank < programs[0].rank_count(); ++rank)
    programs.push_back(read_for_rank(options, rank));
  return programs;
}

}  // namespace pirogue::tools
