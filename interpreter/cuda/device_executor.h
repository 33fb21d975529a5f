#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "interpreter/comm/row_exchange.h"
#include "interpreter/cuda/evaluator.h"
#include "interpreter/cuda/graphs.h"
#include "interpreter/cuda/rank_ports.h"

namespace pirogue::cuda {

// Runs one rank on its GPU.
class DeviceExecutor final : public Executor {
 public:
  // `device` is the current one.
  DeviceExecutor(int device, std::unique_ptr<DeviceCommunicator> communicator, Precision precision);
  ~DeviceExecutor() override;

  void use(const BoundProgram& program) override;
  void set_state(const std::string& name, Tensor local) override;
  Tensor state(const std::string& name) override;
  void reset() override { communicator_->reset(); }
  void run(const void* const* inputs, void* const* outputs) override;
  void abandon() override;
  void record(Timeline* timeline) override;
  std::optional<int> gpu() const override { return device_; }
  void place_ports(const PortPlaces& places) override { places_ = places; }
  Tensor& slot(ValueId value) override { return slots_[value]; }
  cpu::ThreadPool& pool() override { return communicator_->pool(); }
  int64_t bytes_received() const override { return communicator_->bytes_received(); }
  int64_t memory_bytes() const override { return memory_.bytes(); }

 private:
  using Steps = std::span<const DeviceStep>;

  const Type& type(ValueId value) const { return program_->module.type(value); }
  void arrange_ports();
  void agree_on_run();
  void feed(const void* const* inputs);
  void collect(void* const* outputs);

  void run_steps(Steps steps);
  bool can_capture(const DeviceStep& step) const;
  // Runs the stretch that `steps` begins with, and gives its length.
  size_t run_stretch(Steps steps);
  void enqueue_stretch(Steps steps, const Stretch& stretch, bool capturing);
  void launch_graph(const Stretch& stretch);
  void note_times(Steps steps, const StreamClock& clock, int64_t launched);
  void run_on_host_clock(const DeviceStep& step);
  void run_step(const DeviceStep& step, bool capturing);
  void dispatch(const DeviceStep& step, bool capturing);
  void exchange_through_host(const DeviceStep& step);

  void exchange_rows(const DeviceStep& step);
  void run_dynamic(const Op& op);
  void run_branch(const DeviceStep& step);
  void run_loop(const DeviceStep& step);
  bool is_true(ValueId condition);
  Variable read(ValueId value) const;
  void store(ValueId value, Variable variable);
  void transfer(std::span<const ValueId> from, std::span<const ValueId> to);

  int device_;
  std::unique_ptr<DeviceCommunicator> communicator_;
  RankQueue queue_;
  RankMemory memory_;
  RankPorts ports_;
  Evaluator evaluator_;
  Graphs graphs_;
  Timeline* timeline_ = nullptr;
  Stretches timed_stretches_;  // of the current program, in place of its usual ones while runs are recorded

  const DeviceProgram* program_ = nullptr;
  PortPlaces places_;
  std::optional<PortPlaces> arranged_for_;  // those that `ports_` and `stretches_` suit
  Stretches* stretches_ = nullptr;
  bool is_one_graph_ = false;  // exchanges and all
  bool peers_may_wait_ = false;
  std::map<ValueId, Variable> variables_;  // during a run
  std::map<ValueId, Tensor> slots_;
  // Of an exchange through the host. A transfer may still touch them after a failure.
  Tensor sent_;
  Tensor received_;
  std::shared_ptr<const RowExchange> rows_;
};

}  // namespace pirogue::cuda
