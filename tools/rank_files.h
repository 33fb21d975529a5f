#pragma once

// Programs of single ranks in files. In a path, `{rank}` stands for each rank's number.

#include <optional>
#include <string>
#include <vector>

#include "ir/module.h"
#include "tools/command_line.h"
#include "tools/progress.h"
#include "tools/staged_files.h"

namespace pirogue::tools {

bool names_all_ranks(const std::string& path);
std::string path_of_rank(std::string path, int rank);

// Saves a global program or a rank's own, whose .pirb takes only its shards of the weights. A global program
// whose `path` names all ranks, and which has been through `insert-reshard`, is partitioned for each.
void save_program(const Module& module, const std::string& path, StagedFiles& files, Progress& progress);

// The global program alone, or else the programs of the ranks that this process runs: that of `own_rank`, or
// with none, all that the path names.
std::vector<Module> read_programs(const ProgramOptions& options, std::optional<int> own_rank);

}  // namespace pirogue::tools
