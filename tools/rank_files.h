#pragma once

// Programs of single ranks in files. In a path, `{rank}` stands for each rank's number.

#include <optional>
#include <string>
#include <vector>

#include "ir/module.h"
#include "tools/command_line.h"
#include "tools/tool.h"

namespace pirogue::tools {

bool names_all_ranks(const std::string& path);
std::string path_of_rank(std::string path, int rank);

// Makes `local`, which `partition` has just made of `global`, able to run without it.
void add_origin(const Module& global, Module& local);
// As `write_program`. A .pirb file takes only the rank's shards of the weights.
void write_rank_program(Module local, const std::string& path);
// Partitions the program, which has been through `insert-reshard`, for every rank, and writes each.
void write_all_ranks(const Module& global, const std::string& pattern);

// The global program alone, or else the programs of the ranks that this process runs: that of `own_rank`, or
// with none, all that the path names.
std::vector<Module> load_programs(const ProgramOptions& options, std::optional<int> own_rank, Notes& notes);

}  // namespace pirogue::tools
