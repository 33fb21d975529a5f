#pragma once

#include <memory>
#include <vector>

#include "interpreter/comm/communicator.h"
#include "interpreter/rank_plan.h"

namespace pirogue {

// Runs one rank's plans, and owns the memory and the threads that they work with.
class RankExecutor {
 public:
  RankExecutor(int threads, Communicator& communicator) : pool_(threads), communicator_(communicator) {}

  // Makes `plan` the current one. It must outlive its use. `spare_bytes` of the arena are the caller's.
  void use(const RankPlan& plan, int64_t spare_bytes);
  std::byte* spare() const { return spare_; }
  cpu::ThreadPool& pool() { return pool_; }

  // The buffers of the plan's `data`, `fetch` and `state` ops, in their order; to be set before a run.
  std::vector<void*> inputs;
  std::vector<void*> outputs;
  std::vector<void*> states;

  void run();

  // Of a static value.
  void* address_of(ValueId value) const;
  // Of a value that is not static.
  Tensor& slot(ValueId value) { return slots_[value]; }

 private:
  void run_steps(const std::vector<Step>& steps);
  void run_dynamic(const Op& op);
  void run_branch(const Step& step);
  void run_loop(const Step& step);

  bool is_true(ValueId condition) const;
  // The value as a tensor. That of a static one refers to its place, and holds `loan` for as long as it does.
  Tensor borrow(ValueId value, const std::shared_ptr<const void>& loan = {}) const;
  void store(ValueId value, const Tensor& tensor);
  void transfer(std::span<const ValueId> from, const Values& to);

  cpu::ThreadPool pool_;
  Communicator& communicator_;
  const RankPlan* plan_ = nullptr;

  std::shared_ptr<void> memory_;  // the arena, then the workspace, then the spare bytes
  int64_t capacity_ = 0;
  std::byte* workspace_ = nullptr;
  std::byte* spare_ = nullptr;
  std::vector<void*> addresses_;
  std::vector<size_t> varying_;  // the entries of `addresses_` that lie in the caller's buffers
  std::vector<Tensor> slots_;    // by value
};

}  // namespace pirogue
