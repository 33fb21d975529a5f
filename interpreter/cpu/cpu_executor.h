#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "interpreter/comm/communicator.h"
#include "interpreter/comm/row_exchange.h"
#include "interpreter/cpu/cpu_program.h"

namespace pirogue {

// Runs one rank on the CPU.
class CpuExecutor final : public Executor {
 public:
  CpuExecutor(int threads, std::unique_ptr<Communicator> communicator)
      : pool_(threads), communicator_(std::move(communicator)) {}

  void use(const BoundProgram& program) override;
  void set_state(const std::string& name, Tensor local) override { states_[name] = std::move(local); }
  Tensor state(const std::string& name) override { return states_.at(name); }

  void reset() override;
  void run(const void* const* inputs, void* const* outputs) override;
  void abandon() override { communicator_->abandon(); }

  void record(Timeline* timeline) override { timeline_ = communicator_->timeline = timeline; }

  Tensor& slot(ValueId value) override { return slots_[value]; }
  cpu::ThreadPool& pool() override { return pool_; }
  int64_t bytes_received() const override { return communicator_->bytes_received(); }
  int64_t memory_bytes() const override;

 private:
  // Of a static value.
  void* address_of(ValueId value) const;
  void update_states();

  void run_steps(const std::vector<Step>& steps);
  void run_step(const Step& step);
  void run_dynamic(const Op& op);
  void run_branch(const Step& step);
  void run_loop(const Step& step);

  bool is_true(ValueId condition) const;
  // The value as a tensor. That of a static one refers to its place, and holds `loan` for as long as it does.
  Tensor borrow(ValueId value, const std::shared_ptr<const void>& loan = {}) const;
  void store(ValueId value, const Tensor& tensor);
  void transfer(std::span<const ValueId> from, std::span<const ValueId> to);

  cpu::ThreadPool pool_;
  std::unique_ptr<Communicator> communicator_;
  int under_way_ = 0;  // exchanges that have not been awaited
  RowExchanger row_exchanger_;
  const CpuProgram* program_ = nullptr;
  Timeline* timeline_ = nullptr;

  std::shared_ptr<void> memory_;  // the arena, then the workspace, then room for the new states
  int64_t capacity_ = 0;
  std::byte* workspace_ = nullptr;
  std::byte* new_states_ = nullptr;
  std::map<std::string, Tensor> states_;
  // The buffers of the program's `data`, `fetch` and `state` ops, in their order.
  const void* const* inputs_ = nullptr;
  void* const* outputs_ = nullptr;
  std::vector<void*> state_buffers_;
  std::vector<void*> addresses_;
  std::vector<size_t> varying_;  // the entries of `addresses_` that lie in the caller's buffers
  std::vector<Tensor> slots_;    // by value
};

}  // namespace pirogue
