#include "interpreter/thread_ranks.h"

#include <algorithm>
#include <span>

#include "interpreter/comm/job_impl.h"
#include "ir/host_tensor.h"
#include "ir/support/api_call.h"
#include "ir/support/host_memory.h"

namespace pirogue {
namespace {

bool share_memory(const Tensor& a, const Tensor& b) {
  const auto first = reinterpret_cast<uintptr_t>(a.data());
  const auto second = reinterpret_cast<uintptr_t>(b.data());
  if (first < second + b.byte_size() && second < first + a.byte_size()) return true;
  return std::any_of(b.items().begin(), b.items().end(),
                     [&](const Tensor& item) { return share_memory(a, item); });
}

}  // namespace

bool is_free_to_write(const Tensor& tensor, const Inputs& inputs, std::span<const Tensor> others) {
  const auto overlaps = [&](std::span<const Tensor> tensors) {
    return std::any_of(tensors.begin(), tensors.end(),
                       [&](const Tensor& other) { return share_memory(tensor, other); });
  };
  for (const auto& [name, given] : inputs) {
    const auto* whole = std::get_if<Tensor>(&given);
    if (whole != nullptr ? share_memory(tensor, *whole)
                         : overlaps(std::get<ShardedTensor>(given).pieces().locals))
      return false;
  }
  return is_aligned(tensor) && !overlaps(others);
}

ThreadRanks::ThreadRanks(const Machine& machine, int ranks)
    : job_(machine.job), on_failure_(machine.on_failure), rank_threads_(machine.job ? 1 : ranks) {
  const RankSet set = machine.ranks(ranks);
  const std::vector<int> ids = set.local();
  for (std::unique_ptr<Executor>& executor : machine.backend->make_executors(set))
    ranks_.push_back({ids[ranks_.size()], std::move(executor)});
  states_.emplace(ids, executors(), job_);
}

void ThreadRanks::use(std::shared_ptr<const Executable> executable) {
  require_memory_for(*executable);
  executable_.reset();  // so that a failure here leaves no executable half in use
  for (const Port& port : executable->states) states_->place(port);
  for (size_t id = 0; id < ranks_.size(); ++id) {
    const Executable::Rank& mine = executable->ranks[id];
    Rank& rank = ranks_[id];
    rank.executor->use(*mine.program);
    rank.inputs.resize(mine.inputs.size());
    rank.outputs.resize(mine.outputs.size());
    rank.output_memory.resize(mine.outputs.size());
    if (rank.spare_memory && rank.spare_bytes >= mine.spare_bytes) continue;
    rank.spare_memory = allocate_bytes(mine.spare_bytes);
    rank.spare_bytes = mine.spare_bytes;
  }
  feeds_.resize(executable->inputs.size());
  global_outputs_.resize(executable->outputs.size());
  output_memory_.resize(executable->outputs.size());
  reductions_.clear();
  for (const Port& port : executable->outputs) {
    cpu::Assembly& reduction = reductions_.emplace_back();
    if (port.sharding.partial.empty() || job_) continue;
    reduction = {Move(port.type.shape, port.sharding, {on_first_rank(port.type.rank())}), port.type.dtype, 0};
  }
  partial_values_.resize(ranks_.size());
  executable_ = std::move(executable);
}

// The parts are not touched until a run, so each would pass on its own.
void ThreadRanks::require_memory_for(const Executable& executable) {
  int64_t bytes = 0;
  for (const Executable::Rank& rank : executable.ranks) {
    bytes += rank.program->host_bytes() + rank.spare_bytes;
    for (const LocalPort& output : rank.outputs) {
      if (output.global_offset) bytes += rank.program->module.type(output.value).byte_size();
    }
  }
  require_memory(bytes - most_bytes_, "a run on these inputs");
  most_bytes_ = std::max(most_bytes_, bytes);
}

std::vector<Executor*> ThreadRanks::executors() const {
  std::vector<Executor*> executors;
  for (const Rank& rank : ranks_) executors.push_back(rank.executor.get());
  return executors;
}

States& ThreadRanks::edit_states() {
  executable_.reset();
  return *states_;
}

std::vector<int64_t> ThreadRanks::bytes_received() const {
  std::vector<int64_t> bytes;
  for (const Rank& rank : ranks_) bytes.push_back(rank.executor->bytes_received());
  return bytes;
}

std::vector<int64_t> ThreadRanks::memory_bytes() const {
  if (!executable_) fail("a session's memory is known only once it has run or been prepared");
  std::vector<int64_t> bytes;
  for (size_t id = 0; id < ranks_.size(); ++id) {
    bytes.push_back(ranks_[id].executor->memory_bytes());
    if (ranks_[id].executor->gpu()) continue;
    const Executable::Rank& rank = executable_->ranks[id];
    for (const auto* ports : {&rank.inputs, &rank.outputs}) {
      for (const LocalPort& port : *ports)
        bytes.back() += std::max<int64_t>(rank.program->module.type(port.value).byte_size(), 0);
    }
  }
  return bytes;
}

void ThreadRanks::take_inputs(const Inputs& inputs) {
  for (size_t i = 0; i < feeds_.size(); ++i) {
    const Port& port = executable_->inputs[i];
    const auto& given = inputs.at(port.name);
    Feed& feed = feeds_[i] = {};
    const auto keep = [&feed]<class T>(T value) {
      const auto copy = std::make_shared<const T>(std::move(value));
      feed.copy = copy;
      return copy.get();
    };
    if (const auto* global = std::get_if<Tensor>(&given)) {
      feed.global = is_aligned(*global) ? global : keep(aligned(*global));
      continue;
    }
    const Pieces& pieces = std::get<ShardedTensor>(given).pieces();
    if (!port.type.is_static() || (pieces.job && pieces.job != job_)) {
      feed.global = keep(gather(pieces));
    } else {
      const bool fits = pieces.sharding == port.sharding || same_placement(pieces.sharding, port.sharding);
      feed.pieces = fits ? &pieces : keep(rearrange(pieces, port.sharding));
    }
  }
}

void ThreadRanks::feed(int rank) {
  Rank& mine = ranks_[rank];
  const std::vector<LocalPort>& locals = executable_->ranks[rank].inputs;
  for (size_t i = 0; i < locals.size(); ++i) {
    const LocalPort& local = locals[i];
    const Port& port = executable_->inputs[local.port];
    const Feed& given = feeds_[local.port];
    if (!port.type.is_static()) {
      mine.executor->slot(local.value) = *given.global;
    } else if (given.pieces != nullptr) {
      mine.inputs[i] = given.pieces->locals[port.sharding.mesh->position_of(mine.id)].data();
    } else if (local.global_offset) {
      mine.inputs[i] = static_cast<const std::byte*>(given.global->data()) + *local.global_offset;
    } else {
      mine.inputs[i] = mine.staged(local);
      local.feed.run_local(given.global->data(), mine.staged(local), mine.executor->pool());
    }
  }
}

void ThreadRanks::collect(int rank) {
  const std::vector<LocalPort>& locals = executable_->ranks[rank].outputs;
  for (size_t i = 0; i < locals.size(); ++i) {
    if (void* global = global_outputs_[locals[i].port])
      locals[i].drain.run(ranks_[rank].outputs[i], global, ranks_[rank].executor->pool());
  }
}

void ThreadRanks::stop_when(std::function<bool()> should_stop) {
  interruption_.reset();
  if (should_stop) interruption_.emplace(std::move(should_stop));
}

void ThreadRanks::run_rank(int rank, bool is_on_callers_thread) {
  Rank& mine = ranks_[rank];
  mine.executor->interruption = is_on_callers_thread && interruption_ ? &*interruption_ : nullptr;
  try {
    feed(rank);
    mine.executor->run(mine.inputs.data(), mine.outputs.data());
    collect(rank);
  } catch (const PeerFailed&) {
    mine.executor->abandon();
  } catch (const std::exception& error) {
    mine.failure = job_ ? std::make_exception_ptr(job_->abandon(as_error(error))) : std::current_exception();
    mine.executor->abandon();
    if (on_failure_) on_failure_(as_error(error));
  }
}

void ThreadRanks::run_ranks() {
  for (Rank& rank : ranks_) {
    rank.executor->reset();
    rank.failure = nullptr;
  }
  if (interruption_) interruption_->begin_run();
  // A rank's task throws nothing, and the pool has a thread for each, so all of them run side by side.
  rank_threads_.run(rank_threads_.size(),
                    [this](int64_t rank, int thread) { run_rank(static_cast<int>(rank), thread == 0); });
  // MPI may go on reading the inputs of a run that has failed.
  if (!job_ || !ranks_[0].failure) std::fill(feeds_.begin(), feeds_.end(), Feed{});
  for (const Rank& rank : ranks_) {
    if (rank.failure) std::rethrow_exception(rank.failure);
  }
}

// Every rank has all of it. The copy parts it from the caller's input or the weight that it may be.
Tensor ThreadRanks::take_dynamic_output(size_t port) {
  const std::vector<LocalPort>& locals = executable_->ranks[0].outputs;
  const auto local =
      std::find_if(locals.begin(), locals.end(), [&](const LocalPort& one) { return one.port == port; });
  return clone(ranks_[0].executor->slot(local->value));
}

// The ranks have left their values in their spare bytes.
void ThreadRanks::reduce_partial_output(size_t port, void* global) {
  for (size_t rank = 0; rank < ranks_.size(); ++rank) {
    for (const LocalPort& local : executable_->ranks[rank].outputs) {
      if (local.port == port) partial_values_[rank] = ranks_[rank].staged(local);
    }
  }
  reductions_[port].run(partial_values_.data(), global, ranks_[0].executor->pool());
}

std::vector<Tensor> ThreadRanks::run(const Inputs& inputs) {
  std::vector<Tensor> outputs;
  run_into(inputs, outputs);
  return outputs;
}

void ThreadRanks::run_into(const Inputs& inputs, std::vector<Tensor>& outputs) {
  take_inputs(inputs);
  outputs.resize(executable_->outputs.size());
  for (size_t port = 0; port < outputs.size(); ++port) {
    const Port& global = executable_->outputs[port];
    global_outputs_[port] = nullptr;
    if (!global.type.is_static()) continue;
    if (!is_dense_of(global.type, outputs[port]) ||
        !is_free_to_write(outputs[port], inputs, std::span(outputs).first(port)))
      outputs[port] = output_memory_[port].take(global.type).with_lod(global.type.lod);
    if (global.sharding.partial.empty()) global_outputs_[port] = outputs[port].data();
  }
  for (size_t rank = 0; rank < ranks_.size(); ++rank) {
    const std::vector<LocalPort>& locals = executable_->ranks[rank].outputs;
    for (size_t i = 0; i < locals.size(); ++i) {
      const LocalPort& local = locals[i];
      ranks_[rank].outputs[i] =
          local.global_offset ? static_cast<std::byte*>(global_outputs_[local.port]) + *local.global_offset
                              : ranks_[rank].staged(local);
    }
  }
  run_ranks();
  for (size_t port = 0; port < outputs.size(); ++port) {
    if (!executable_->outputs[port].type.is_static()) {
      outputs[port] = take_dynamic_output(port);
    } else if (!executable_->outputs[port].sharding.partial.empty()) {
      reduce_partial_output(port, outputs[port].data());
    }
  }
}

std::vector<ShardedTensor> ThreadRanks::run_sharded(const Inputs& inputs) {
  take_inputs(inputs);
  std::fill(global_outputs_.begin(), global_outputs_.end(), nullptr);
  std::vector<Pieces> pieces;
  for (const Port& port : executable_->outputs)
    pieces.push_back(unset_pieces(port.type, port.sharding, job_));
  for (int rank = 0; rank < static_cast<int>(ranks_.size()); ++rank) {
    const Executable::Rank& mine = executable_->ranks[rank];
    for (size_t i = 0; i < mine.outputs.size(); ++i) {
      const Type& type = mine.program->module.type(mine.outputs[i].value);
      if (!type.is_static()) continue;
      Pieces& output = pieces[mine.outputs[i].port];
      Tensor& local = output.locals[output.sharding.mesh->position_of(ranks_[rank].id)];
      local = ranks_[rank].output_memory[i].take(type);
      ranks_[rank].outputs[i] = local.data();
    }
  }
  run_ranks();
  std::vector<ShardedTensor> outputs;
  for (size_t port = 0; port < pieces.size(); ++port) {
    Pieces& output = pieces[port];
    if (!output.type.is_static()) {
      output.locals.assign(output.locals.size(), take_dynamic_output(port));
      output.type = type_of(output.locals[0]);
    }
    outputs.emplace_back(std::make_shared<Pieces>(std::move(output)));
  }
  return outputs;
}

}  // namespace pirogue
