#pragma once

// Ranks as processes with no MPI: they talk through the files of a folder. So threads can stand in for them.

#include <filesystem>

#include "interpreter/backend.h"
#include "interpreter/comm/process_group.h"
#include "tests/cuda/device/support.h"

namespace pirogue::testing {

// `folder` must be new to this group.
std::shared_ptr<ProcessGroup> make_file_processes(const std::filesystem::path& folder, int rank, int size);

// This process's rank of `program` on a GPU.
class OwnRank {
 public:
  OwnRank(const Program& program, std::shared_ptr<ProcessGroup> processes, const Inputs& like,
          double timeout_seconds = kOnCuda.timeout_seconds);

  // The rank's pieces of the outputs that it holds, by name.
  std::map<std::string, Tensor> run(const Inputs& inputs);
  int64_t bytes_received() const { return executor_->bytes_received(); }

 private:
  Model model_;
  std::unique_ptr<const BoundProgram> program_;
  std::unique_ptr<Executor> executor_;
};

// Every process calls it: each compares its own rank with that of the CPU's threads.
void expect_own_rank_as_on_cpu(const Program& program, const InputMaker& make_inputs,
                               const std::shared_ptr<ProcessGroup>& processes);

// For split_mlp, in pieces.
InputMaker mlp_inputs(int ranks);

}  // namespace pirogue::testing
