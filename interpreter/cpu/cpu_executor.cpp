#include "interpreter/cpu/cpu_executor.h"

#include <cstring>
#include <functional>

#include "interpreter/inspect/timeline.h"
#include "interpreter/loop.h"
#include "ir/host_tensor.h"
#include "ir/support/alignment.h"
#include "kernels/cpu/streaming_store.h"

namespace pirogue {

void CpuExecutor::use(const BoundProgram& bound) {
  const auto& program = static_cast<const CpuProgram&>(bound);
  int64_t state_bytes = 0;
  for (const BoundProgram::StateUpdate& update : program.state_updates)
    state_bytes += program.module.type(update.value).byte_size();
  const int64_t arena_bytes = whole_cache_lines(program.memory.arena_bytes);
  const int64_t workspace_bytes = whole_cache_lines(static_cast<int64_t>(program.workspace_bytes));
  if (const int64_t needed = arena_bytes + workspace_bytes + state_bytes; !memory_ || needed > capacity_) {
    memory_.reset();
    memory_ = allocate_bytes(needed);
    capacity_ = needed;
  }
  program_ = &program;
  workspace_ = static_cast<std::byte*>(memory_.get()) + arena_bytes;
  new_states_ = workspace_ + workspace_bytes;
  state_buffers_.clear();
  for (const std::string& name : program.state_names) state_buffers_.push_back(states_.at(name).data());

  const std::vector<Storage>& places = program.memory.values;
  slots_.clear();
  for (size_t id = 0; id < places.size(); ++id) {
    if (places[id].kind != Storage::Kind::Dynamic) continue;
    slots_.resize(places.size());
    if (program.loaded[id]) slots_[id] = *program.loaded[id];
  }
  addresses_.assign(program.addressed.size(), nullptr);
  varying_.clear();
  for (size_t entry = 0; entry < addresses_.size(); ++entry) {
    const ValueId id = program.addressed[entry];
    if (id == kNoValue) continue;
    if (places[id].kind == Storage::Kind::Arena || places[id].kind == Storage::Kind::Loaded) {
      addresses_[entry] = address_of(id);
    } else {
      varying_.push_back(entry);
    }
  }
}

void CpuExecutor::reset() {
  communicator_->reset();
  under_way_ = 0;
}

int64_t CpuExecutor::memory_bytes() const {
  int64_t bytes =
      program_->weight_bytes() + capacity_ + communicator_->staging_bytes() + row_exchanger_.bytes();
  for (const auto& [name, state] : states_) bytes += static_cast<int64_t>(state.byte_size());
  return bytes;
}

void* CpuExecutor::address_of(ValueId value) const {
  const Storage& storage = program_->memory.values[value];
  void* base = memory_.get();
  if (storage.kind == Storage::Kind::Loaded) base = const_cast<void*>(program_->loaded[value]->data());
  if (storage.kind == Storage::Kind::Input) base = const_cast<void*>(inputs_[storage.index]);
  if (storage.kind == Storage::Kind::Output) base = outputs_[storage.index];
  if (storage.kind == Storage::Kind::State) base = state_buffers_[storage.index];
  return static_cast<std::byte*>(base) + storage.offset;
}

void CpuExecutor::run(const void* const* inputs, void* const* outputs) {
  const int64_t begin = timeline_ != nullptr ? Timeline::now() : 0;
  inputs_ = inputs;
  outputs_ = outputs;
  for (const size_t entry : varying_) addresses_[entry] = address_of(program_->addressed[entry]);
  run_steps(program_->steps);
  for (size_t i = 0; i < program_->outputs.size(); ++i) {
    const Type& type = program_->module.type(program_->outputs[i]);
    if (type.is_static())
      cpu::copy_bytes(outputs[i], address_of(program_->outputs[i]), type.byte_size(), pool_);
  }
  update_states();
  if (timeline_ != nullptr) timeline_->add_run(begin);
}

// In two steps, since one state's new value may lie in another's buffer.
void CpuExecutor::update_states() {
  for (const bool saving : {true, false}) {
    std::byte* saved = new_states_;
    for (const BoundProgram::StateUpdate& update : program_->state_updates) {
      const int64_t bytes = program_->module.type(update.value).byte_size();
      cpu::copy_bytes(saving ? saved : address_of(update.state), saving ? address_of(update.value) : saved,
                      bytes, pool_);
      saved += bytes;
    }
  }
}

void CpuExecutor::run_steps(const std::vector<Step>& steps) {
  void** const addresses = addresses_.data();
  const bool is_timed = timeline_ != nullptr;
  for (const Step& step : steps) {
    try {
      // The common case, with nothing else in its way.
      if (step.kind == Step::Kind::Kernel && !is_timed) {
        step.kernel.run({addresses + step.operands, addresses + step.results, workspace_, pool_});
      } else {
        run_step(step);
      }
      if (under_way_ > 0) communicator_->advance(pool_);
      if (interruption != nullptr) interruption->poll();
    } catch (const Error& error) {
      rethrow_at(error, step.op->location, step.op->name);
    }
  }
}

void CpuExecutor::run_step(const Step& step) {
  const TimedSpan span(timeline_, program_->module, *step.op);
  void** const addresses = addresses_.data();
  switch (step.kind) {
    case Step::Kind::Kernel:
      return step.kernel.run({addresses + step.operands, addresses + step.results, workspace_, pool_});
    case Step::Kind::Exchange:
      return communicator_->run(*step.exchange, addresses[step.operands], addresses[step.results], pool_);
    case Step::Kind::Start:
      ++under_way_;
      return communicator_->start(*step.exchange, addresses[step.operands], addresses[step.results], pool_);
    case Step::Kind::Await:
      --under_way_;
      return communicator_->finish(*step.exchange, pool_);
    case Step::Kind::Rows:
      return row_exchanger_.run(*step.rows, borrow(step.op->operands[1]), *program_->module.rank,
                                *step.exchange, addresses[step.operands], addresses[step.results],
                                *communicator_, pool_);
    case Step::Kind::Dynamic:
      return run_dynamic(*step.op);
    case Step::Kind::If:
      return run_branch(step);
    case Step::Kind::While:
      return run_loop(step);
  }
}

Tensor CpuExecutor::borrow(ValueId value, const std::shared_ptr<const void>& loan) const {
  const Type& type = program_->module.type(value);
  if (!type.is_static()) return slots_[value];
  return Tensor::wrap(type.dtype, type.shape, address_of(value), loan).with_lod(type.lod);
}

void CpuExecutor::store(ValueId value, const Tensor& tensor) {
  const Type& type = program_->module.type(value);
  if (!type.is_static()) {
    slots_[value] = tensor;
    return;
  }
  if (!compatible(type, type_of(tensor)))
    fail("its result must be {}, but is {}", to_string(type), to_string(type_of(tensor)));
  if (tensor.size() > 0 && tensor.data() != address_of(value))
    std::memmove(address_of(value), tensor.data(), tensor.byte_size());
}

void CpuExecutor::run_dynamic(const Op& op) {
  Signature signature = signature_of(program_->module, op);
  for (const AttrOperand& given : op.attr_operands) {
    signature.attrs.set(given.name, attribute_from(*op.def->find_attr(given.name), borrow(given.value)));
  }
  const std::shared_ptr<const void> loan = std::make_shared<char>();
  std::vector<Tensor> operands;
  for (const ValueId id : op.operands) operands.push_back(id == kNoValue ? Tensor() : borrow(id, loan));
  const bool updates = op.def->has(kUpdatesFirstOperand) &&
                       program_->module.type(op.operands[0]).is_static() &&
                       program_->module.type(op.results[0]).is_static();
  const std::vector<Tensor> results = evaluate(program_->kernels, std::move(signature), operands, pool_,
                                               updates ? address_of(op.results[0]) : nullptr);
  operands.clear();
  if (results.size() != op.results.size())
    fail("it must give {} results, but gives {}", op.results.size(), results.size());
  // A result that is a view of the arena would not outlast the next op.
  const bool borrows = loan.use_count() > 1;
  for (size_t i = 0; i < results.size(); ++i) {
    const bool is_kept = !program_->module.type(op.results[i]).is_static();
    store(op.results[i], borrows && is_kept ? clone(results[i]) : results[i]);
  }
}

void CpuExecutor::transfer(std::span<const ValueId> from, std::span<const ValueId> to) {
  const Module& module = program_->module;
  for (size_t i = 0; i < to.size(); ++i) {
    const Type& type = module.type(from[i]);
    if (!type.is_static()) {
      store(to[i], slots_[from[i]]);
    } else if (!module.type(to[i]).is_static()) {
      slots_[to[i]] = clone(borrow(from[i]));
    } else if (type.size() > 0 && address_of(to[i]) != address_of(from[i])) {
      std::memcpy(address_of(to[i]), address_of(from[i]), type.byte_size());
    }
  }
}

bool CpuExecutor::is_true(ValueId condition) const {
  if (program_->module.type(condition).is_static())
    return *static_cast<const uint8_t*>(address_of(condition)) != 0;
  const Tensor& tensor = slots_[condition];
  if (tensor.size() != 1) fail("a condition must be a single bool, not {}", to_string(type_of(tensor)));
  return *static_cast<const uint8_t*>(tensor.data()) != 0;
}

void CpuExecutor::run_branch(const Step& step) {
  const size_t taken = is_true(step.op->operands[0]) ? 0 : 1;
  run_steps(step.regions[taken]);
  transfer(step.op->regions[taken].ops.back().operands, step.op->results);
}

void CpuExecutor::run_loop(const Step& step) {
  run_while(*step.op, program_->memory, std::bind_front(&CpuExecutor::transfer, this),
            std::bind_front(&CpuExecutor::is_true, this), [&] {
              communicator_->check_peers();
              if (interruption != nullptr) interruption->poll();
              run_steps(step.regions[0]);
            });
}

}  // namespace pirogue
