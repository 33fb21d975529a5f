#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "interpreter/compile/executable.h"
#include "interpreter/output_memory.h"
#include "interpreter/pieces.h"
#include "interpreter/states.h"

namespace pirogue {

// Runs the ranks of this process, each on a thread: feeds them, keeps their state, collects outputs. In a job
// that is one rank, and its outputs can only be left sharded.
class ThreadRanks {
 public:
  ThreadRanks(const Machine& machine, int ranks);

  // Makes `executable` the current one.
  void use(std::shared_ptr<const Executable> executable);
  const Executable* executable() const { return executable_.get(); }

  std::vector<Tensor> run(const Inputs& inputs);
  void run_into(const Inputs& inputs, std::vector<Tensor>& outputs);
  std::vector<ShardedTensor> run_sharded(const Inputs& inputs);

  void stop_when(std::function<bool()> should_stop);

  std::vector<Executor*> executors() const;
  const States& states() const { return *states_; }
  // `use` must follow.
  States& edit_states();
  std::vector<int64_t> bytes_received() const;
  std::vector<int64_t> memory_bytes() const;

 private:
  // An input for one run: global, or in the pieces that the executable wants.
  struct Feed {
    const Tensor* global = nullptr;
    const Pieces* pieces = nullptr;
    std::shared_ptr<const void> copy;  // holds either, if the caller's would not do
  };

  struct Rank {
    int id = 0;
    std::unique_ptr<Executor> executor;
    std::vector<const void*> inputs;
    std::vector<void*> outputs;
    std::vector<OutputMemory> output_memory;  // for outputs that stay sharded
    std::shared_ptr<void> spare_memory;       // where inputs and outputs are staged
    int64_t spare_bytes = 0;
    std::exception_ptr failure;

    std::byte* staged(const LocalPort& local) const {
      return static_cast<std::byte*>(spare_memory.get()) + local.spare_offset;
    }
  };

  void require_memory_for(const Executable& executable);

  void take_inputs(const Inputs& inputs);

  void run_ranks();
  // These take an index into `ranks_`.
  void run_rank(int rank, bool is_on_callers_thread);
  void feed(int rank);
  void collect(int rank);
  Tensor take_dynamic_output(size_t port);
  void reduce_partial_output(size_t port, void* global);

  std::shared_ptr<Job::Impl> job_;
  std::function<void(const Error&)> on_failure_;
  std::shared_ptr<const Executable> executable_;
  std::vector<Rank> ranks_;  // after the executable, which they use
  cpu::ThreadPool rank_threads_;
  int64_t most_bytes_ = 0;  // that any executable has taken so far

  std::optional<Interruption> interruption_;
  std::optional<States> states_;
  std::vector<Feed> feeds_;
  std::vector<void*> global_outputs_;      // by port; null where the ranks do not write to the global tensor
  std::vector<cpu::Assembly> reductions_;  // by port, of the partial outputs
  std::vector<const void*> partial_values_;  // by rank
  std::vector<OutputMemory> output_memory_;
};

// Whether an output can be written to `tensor` without harm to the run's inputs or its `others`.
bool is_free_to_write(const Tensor& tensor, const Inputs& inputs, std::span<const Tensor> others);

}  // namespace pirogue
