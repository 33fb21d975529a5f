#pragma once

#include <array>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "interpreter/pieces.h"
#include "interpreter/plan.h"
#include "interpreter/rank_executor.h"

namespace pirogue {

// Runs plans with every rank a thread of this process: feeds the ranks, keeps their state, collects outputs.
class ThreadRanks {
 public:
  ThreadRanks(const Machine& machine, int ranks);

  // Makes `plan` the current one.
  void use(std::shared_ptr<const Plan> plan);
  const Plan* plan() const { return plan_.get(); }

  std::vector<Tensor> run(const Inputs& inputs);
  std::vector<ShardedTensor> run_sharded(const Inputs& inputs);

  void reset_state();
  std::vector<int64_t> bytes_received() const;

 private:
  // An input for one run: global, or in the pieces that the plan wants.
  struct Feed {
    Tensor global;
    std::shared_ptr<const Pieces> pieces;
  };
  // Memory for an output. It is used again once the caller has let go of it, which saves its page faults.
  struct OutputMemory {
    std::shared_ptr<void> data;
    int64_t bytes = 0;
  };

  void bind_states();
  void take_inputs(const Inputs& inputs);
  Tensor new_output(size_t port);
  void run_ranks();
  void run_rank(int rank);
  void feed(int rank);
  void collect(int rank);
  Tensor take_dynamic_output(size_t port);
  Pieces staged_pieces(size_t port) const;

  std::vector<std::unique_ptr<Communicator>> communicators_;
  std::vector<std::unique_ptr<RankExecutor>> executors_;
  cpu::ThreadPool rank_threads_;
  std::vector<std::exception_ptr> failures_;  // by rank
  std::shared_ptr<const Plan> plan_;

  std::map<std::string, Pieces> states_;
  std::vector<Feed> feeds_;
  std::vector<void*> global_outputs_;  // by port; null where the outputs stay sharded
  // Two for each output, since a caller usually still holds the last result during the next run.
  std::vector<std::array<OutputMemory, 2>> output_memory_;
};

}  // namespace pirogue
