#include "tools/rank_files.h"

#include "frontend/program_file.h"
#include "interpreter/compile/saved_ranks.h"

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

void save_program(const Module& module, const std::string& path, StagedFiles& files, Progress& progress) {
  progress.show("saving the program");
  if (module.rank) return save_rank_program(module, path, files);
  if (!names_all_ranks(path)) return write_program(module, path, files.add(path));
  const Op origin = required_origin_op(module);
  for (int rank = 0; rank < module.rank_count(); ++rank) {
    progress.show(fmt::format("saving the ranks' programs, {} of {}", rank + 1, module.rank_count()));
    save_rank_program(program_of_rank(module, origin, rank), path, files);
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
