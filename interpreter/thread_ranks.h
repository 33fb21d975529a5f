#pragma once

#include <array>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "interpreter/pieces.h"
#include "interpreter/plan.h"

namespace pirogue {

// Runs plans with every rank a thread of this process: feeds the ranks, keeps their state, collects outputs.
class ThreadRanks {
 public:
  ThreadRanks(const Machine& machine, int ranks);

  // Makes `plan` the current one.
  void use(std::shared_ptr<const Plan> plan);
  const Plan* plan() const { return plan_.get(); }

  std::vector<Tensor> run(const Inputs& inputs);
  void run_into(const Inputs& inputs, std::vector<Tensor>& outputs);
  std::vector<ShardedTensor> run_sharded(const Inputs& inputs);

  std::vector<Executor*> executors() const;
  void reset_state();
  std::vector<int64_t> bytes_received() const;

 private:
  // An input for one run: global, or in the pieces that the plan wants.
  struct Feed {
    const Tensor* global = nullptr;
    const Pieces* pieces = nullptr;
    std::shared_ptr<const void> copy;  // holds either, if the caller's would not do
  };
  // Memory for an output. It is used again once the caller has let go of it, which saves its page faults.
  struct OutputMemory {
    std::shared_ptr<void> data;
    int64_t bytes = 0;
  };

  struct Rank {
    std::unique_ptr<Executor> executor;
    std::vector<const void*> inputs;
    std::vector<void*> outputs;
    std::shared_ptr<void> spare_memory;  // where inputs and outputs are staged
    int64_t spare_bytes = 0;
    std::exception_ptr failure;

    std::byte* staged(const LocalPort& local) const {
      return static_cast<std::byte*>(spare_memory.get()) + local.spare_offset;
    }
  };

  void place_state(const Port& port);
  void take_inputs(const Inputs& inputs);
  Tensor new_output(size_t port);
  void run_ranks();
  void run_rank(int rank);
  void feed(int rank);
  void collect(int rank);
  Tensor take_dynamic_output(size_t port);
  void reduce_partial_output(size_t port, void* global);

  std::shared_ptr<const Plan> plan_;
  std::vector<Rank> ranks_;  // after the plan, which they use
  cpu::ThreadPool rank_threads_;

  std::map<std::string, Sharding> state_shardings_;
  std::vector<Feed> feeds_;
  std::vector<void*> global_outputs_;      // by port; null where the ranks do not write to the global tensor
  std::vector<cpu::Assembly> reductions_;  // by port, of the partial outputs
  std::vector<const void*> partial_values_;  // by rank
  // Two for each output, since a caller usually still holds the last result during the next run.
  std::vector<std::array<OutputMemory, 2>> output_memory_;
};

}  // namespace pirogue
