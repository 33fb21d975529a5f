#pragma once

// Ranks as processes with no MPI: they talk through the files of a folder. So threads can stand in for them.

#include <filesystem>

#include "interpreter/backend.h"
#include "interpreter/comm/process_group.h"
#include "tests/cuda/device/support.h"

namespace pirogue::testing {

// `folder` must be new to this group. `after_meeting` is told the purpose of each meeting that all have come
// to.
std::shared_ptr<ProcessGroup> make_file_processes(const std::filesystem::path& folder, int rank, int size,
                                                  std::function<void(std::string_view)> after_meeting = {});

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

// Where a process stops. Each is just after a meeting on the host, so that its peer goes on into NCCL alone.
enum class Stop : uint8_t { BeforeTheStart, BeforeTheFirstCall, BeforeAGraph };

// Two processes call it. Rank 1 stops until rank 0 has timed out and aborted NCCL, and then both run again.
void expect_recovery_from(Stop stop, const std::filesystem::path& folder, int rank, double timeout_seconds);

// For split_mlp, in pieces.
InputMaker mlp_inputs(int ranks);

}  // namespace pirogue::testing
