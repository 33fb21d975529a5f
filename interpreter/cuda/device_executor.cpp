#include "interpreter/cuda/device_executor.h"

#include <algorithm>
#include <utility>

#include "interpreter/inspect/timeline.h"
#include "ir/host_tensor.h"
#include "kernels/cuda/runtime/status.h"

namespace pirogue::cuda {

using Kind = DeviceStep::Kind;

DeviceExecutor::DeviceExecutor(int device, std::unique_ptr<DeviceCommunicator> communicator,
                               Precision precision)
    : device_(device),
      communicator_(std::move(communicator)),
      queue_(*communicator_, precision),
      ports_(queue_),
      evaluator_(queue_) {}

DeviceExecutor::~DeviceExecutor() {
  graphs_.clear();
  communicator_->disconnect();
}

void DeviceExecutor::use(const BoundProgram& program) {
  constexpr int64_t kDynamicTraffic = 1 << 20;
  const OnDevice scope(device_);
  program_ = &static_cast<const DeviceProgram&>(program);
  memory_.use(*program_);
  queue_.use(program_->kernels, memory_.port_bytes() + (program_->is_static ? 0 : kDynamicTraffic));
  arranged_for_.reset();
  slots_.clear();
}

// It is left to the run, which alone knows where its tensors are. Doing it twice would drop the graphs.
void DeviceExecutor::arrange_ports() {
  arranged_for_.reset();
  ports_.use(*program_, memory_, places_);
  std::vector<void*> addresses = memory_.addresses();
  for (void* address : ports_.addresses()) addresses.push_back(address);
  stretches_ = &graphs_.use(*program_, std::move(addresses));
  timed_stretches_.clear();
  arranged_for_ = places_;
}

void DeviceExecutor::record(Timeline* timeline) {
  timeline_ = communicator_->host().timeline = timeline;
  timed_stretches_.clear();
}

void DeviceExecutor::set_state(const std::string& name, Tensor local) {
  const OnDevice scope(device_);
  const RankMemory::State& state = memory_.place_state(name, type_of(local));
  if (local.size() == 0) return;
  check(cudaMemcpyAsync(state.data.get(), local.data(), local.byte_size(), cudaMemcpyHostToDevice,
                        queue_.stream()),
        "cudaMemcpyAsync of a state");
  check(cudaStreamSynchronize(queue_.stream()), "cudaStreamSynchronize");
}

Tensor DeviceExecutor::state(const std::string& name) {
  const OnDevice scope(device_);
  const RankMemory::State& state = memory_.state(name);
  Variable variable = Variable::borrowing(state.type, state.data.get());
  return evaluator_.host_tensor(variable);
}

void DeviceExecutor::run(const void* const* inputs, void* const* outputs) {
  const int64_t begin = timeline_ != nullptr ? Timeline::now() : 0;
  peers_may_wait_ = true;
  const OnDevice scope(device_);
  std::unique_lock<std::mutex> turn;
  if (!program_->exchanges.empty()) turn = communicator_->take_turn();
  if (arranged_for_ != places_) arrange_ports();
  is_one_graph_ = false;
  if (!program_->exchanges.empty()) agree_on_run();
  feed(inputs);
  run_steps(program_->steps);
  collect(outputs);
  if (timeline_ != nullptr) timeline_->add_run(begin);
}

// NCCL wants all ranks to capture a call, or to replay it, or none. They may differ in what they have kept.
void DeviceExecutor::agree_on_run() {
  const auto whole = stretches_->find(program_->steps.data());
  const Stretch::Stage mine = whole == stretches_->end() ? Stretch::Stage::New : whole->second.stage();
  const auto [connected, is_static, stage] =
      communicator_->least({communicator_->is_connected(), program_->is_static, static_cast<uint8_t>(mine)});
  if (connected == 0) {
    graphs_.clear();
    communicator_->connect();
  }
  communicator_->prepare(*program_);
  is_one_graph_ = is_static != 0 && communicator_->can_capture() && timeline_ == nullptr;
  if (is_one_graph_) (*stretches_)[program_->steps.data()].go_back_to(static_cast<Stretch::Stage>(stage));
}

void DeviceExecutor::feed(const void* const* inputs) {
  for (const auto& [id, tensor] : program_->loaded_on_host) variables_[id] = Variable::of(tensor);
  for (const ValueId id : program_->inputs) {
    if (!type(id).is_static()) variables_[id] = Variable::of(slots_.at(id));
  }
  ports_.feed(inputs);
}

void DeviceExecutor::collect(void* const* outputs) {
  for (const ValueId id : program_->outputs) {
    if (!type(id).is_static()) slots_[id] = evaluator_.host_tensor(variables_.at(id));
  }
  ports_.begin_downloads(outputs);
  if (ports_.delays_states()) memory_.update_states(queue_.fault_on_gpu(), queue_.stream());
  variables_.clear();
  ports_.finish(outputs);
  peers_may_wait_ = false;
  queue_.check_fault();
}

void DeviceExecutor::abandon() {
  communicator_->host().abandon();
  try {
    const OnDevice scope(device_);
    // A run that stopped half-way leaves NCCL's calls unmatched, so the next one connects afresh.
    if (std::exchange(peers_may_wait_, false) && !program_->exchanges.empty()) {
      graphs_.clear();
      communicator_->disconnect();
    }
    variables_.clear();
    communicator_->drain();
    queue_.drain();
  } catch (const Error&) {
    // The GPU is lost. The run has its error already, and the next will report this one.
  }
}

void DeviceExecutor::run_steps(Steps steps) {
  while (!steps.empty()) {
    if (can_capture(steps[0])) {
      steps = steps.subspan(run_stretch(steps));
    } else {
      if (timeline_ != nullptr && steps[0].kind != Kind::Await) {
        run_on_host_clock(steps[0]);
      } else {
        run_step(steps[0], false);
      }
      steps = steps.subspan(1);
    }
  }
}

bool DeviceExecutor::can_capture(const DeviceStep& step) const {
  return is_one_graph_ || step.kind == Kind::Kernel || step.kind == Kind::Feed || step.kind == Kind::Collect;
}

size_t DeviceExecutor::run_stretch(Steps steps) {
  Stretch& stretch = (timeline_ != nullptr ? timed_stretches_ : *stretches_)[steps.data()];
  if (stretch.length == 0) {
    const auto fits = [&](const DeviceStep& step) { return can_capture(step); };
    stretch.length = std::find_if_not(steps.begin(), steps.end(), fits) - steps.begin();
  }
  steps = steps.first(stretch.length);
  if (timeline_ != nullptr && !stretch.clock) stretch.clock.emplace(steps.size() + 1);
  const int64_t launched = stretch.clock ? Timeline::now() : 0;
  // A lone kernel starts no sooner as a graph, but only there do its marks leave out the host's launch.
  if (!stretch.has_run || (steps.size() == 1 && !stretch.clock)) {
    enqueue_stretch(steps, stretch, false);
    stretch.has_run = true;
  } else {
    if (!stretch.graph)
      stretch.graph = capture(queue_.stream(), [&] { enqueue_stretch(steps, stretch, true); });
    launch_graph(stretch);
  }
  if (stretch.clock) note_times(steps, *stretch.clock, launched);
  return steps.size();
}

void DeviceExecutor::enqueue_stretch(Steps steps, const Stretch& stretch, bool capturing) {
  if (stretch.clock) stretch.clock->mark(0, queue_.stream(), capturing);
  for (size_t i = 0; i < steps.size(); ++i) {
    run_step(steps[i], capturing);
    if (stretch.clock) stretch.clock->mark(i + 1, queue_.stream(), capturing);
  }
  if (capturing && is_one_graph_) communicator_->join(queue_.stream());
}

void DeviceExecutor::launch_graph(const Stretch& stretch) {
  if (is_one_graph_) communicator_->meet_threads();
  check(cudaGraphLaunch(stretch.graph.get(), queue_.stream()), "cudaGraphLaunch");
  if (!is_one_graph_) return;
  communicator_->meet_threads();
  for (const DeviceExchange& exchange : program_->exchanges) communicator_->count(exchange);
}

// The two clocks are matched at the stretch's end, which the host waits for. No exchange is under way.
void DeviceExecutor::note_times(Steps steps, const StreamClock& clock, int64_t launched) {
  check(cudaStreamSynchronize(queue_.stream()), "cudaStreamSynchronize");
  const int64_t end = Timeline::now();
  const auto time_at = [&](size_t mark) {
    return std::max(end - clock.nanoseconds_between(mark, steps.size()), launched);
  };
  int64_t begin = time_at(0);
  for (size_t i = 0; i < steps.size(); ++i) {
    const int64_t next = time_at(i + 1);
    if (steps[i].op != nullptr) timeline_->add_op(program_->module, *steps[i].op, begin, next);
    begin = next;
  }
}

// For a step that the host takes part in. The GPU is idle before it, and is waited for after it.
void DeviceExecutor::run_on_host_clock(const DeviceStep& step) {
  const TimedSpan span(timeline_, program_->module, *step.op);
  run_step(step, false);
  queue_.wait();
}

void DeviceExecutor::run_step(const DeviceStep& step, bool capturing) {
  if (step.op == nullptr) return dispatch(step, capturing);
  located(step.op->location, step.op->name, [&] { dispatch(step, capturing); });
}

void DeviceExecutor::dispatch(const DeviceStep& step, bool capturing) {
  void* const* table = memory_.table().data();
  switch (step.kind) {
    case Kind::Feed:
      return ports_.enqueue_unpacking();
    case Kind::Collect:
      ports_.enqueue_packing();
      if (!ports_.delays_states()) memory_.update_states(queue_.fault_on_gpu(), queue_.stream());
      return;
    case Kind::Kernel:
      return queue_.launch(step.index, table + step.operands, table + step.results, memory_.workspace());
    case Kind::Exchange:
      if (communicator_->goes_through_host()) return exchange_through_host(step);
      return communicator_->start(program_->exchanges[step.index], table[step.operands], table[step.results],
                                  memory_.scratch(), queue_.stream(), capturing);
    case Kind::Await:
      if (!communicator_->goes_through_host())
        communicator_->await(program_->exchanges[step.index], queue_.stream());
      return;
    case Kind::Rows:
      return exchange_rows(step);
    case Kind::Dynamic:
      return run_dynamic(*step.op);
    case Kind::If:
      return run_branch(step);
    case Kind::While:
      return run_loop(step);
    case Kind::Fail:
      std::rethrow_exception(step.failure);
  }
}

void DeviceExecutor::exchange_through_host(const DeviceStep& step) {
  const Op& op = *step.op;
  const DeviceExchange& exchange = program_->exchanges[step.index];
  Variable operand = op.inputs().empty() ? Variable::of({}) : read(op.operands[0]);
  const Type wanted = op.results.empty() ? type_of({}) : type(op.results[0]);
  sent_ = evaluator_.host_tensor(operand);
  received_ = uninitialized_tensor(wanted.dtype, wanted.shape);
  communicator_->host().run(exchange.on_host, sent_.data(), received_.data(), pool());
  communicator_->count(exchange);
  if (!op.results.empty()) store(op.results[0], Variable::of(received_));
}

}  // namespace pirogue::cuda
