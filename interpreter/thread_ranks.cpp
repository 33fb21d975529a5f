#include "interpreter/thread_ranks.h"

#include <cstring>

#include "ir/host_tensor.h"

namespace pirogue {
namespace {

void copy_bytes(void* to, const void* from, int64_t bytes) {
  if (to != from && bytes > 0) std::memcpy(to, from, bytes);
}

Pieces zeros(const Port& port) {
  if (!port.sharding.partial.empty()) return scatter(Tensor(port.type.dtype, port.type.shape), port.sharding);
  Pieces pieces{port.type, port.sharding};
  for (const int rank : port.sharding.mesh->ranks()) {
    pieces.locals.emplace_back(port.type.dtype, shape_of(*box_of(port.type.shape, port.sharding, rank)));
  }
  return pieces;
}

}  // namespace

ThreadRanks::ThreadRanks(const Machine& machine, int ranks)
    : communicators_(make_thread_communicators(ranks)), rank_threads_(ranks), failures_(ranks) {
  for (int rank = 0; rank < ranks; ++rank) {
    executors_.push_back(
        std::make_unique<RankExecutor>(machine.threads_of(rank, ranks), *communicators_[rank]));
  }
}

void ThreadRanks::use(std::shared_ptr<const Plan> plan) {
  plan_.reset();  // so that a failure here leaves no plan half in use
  for (size_t rank = 0; rank < executors_.size(); ++rank) {
    const Plan::Rank& mine = plan->ranks[rank];
    executors_[rank]->use(*mine.program, mine.spare_bytes);
    executors_[rank]->inputs.resize(mine.inputs.size());
    executors_[rank]->outputs.resize(mine.outputs.size());
  }
  for (const Port& port : plan->states) {
    const auto known = states_.find(port.name);
    if (known == states_.end()) {
      states_.emplace(port.name, zeros(port));
    } else if (!same_placement(known->second.sharding, port.sharding)) {
      known->second = rearrange(known->second, port.sharding);
    }
  }
  feeds_.resize(plan->inputs.size());
  global_outputs_.resize(plan->outputs.size());
  output_memory_.resize(plan->outputs.size());
  plan_ = std::move(plan);
  bind_states();
}

void ThreadRanks::bind_states() {
  for (int rank = 0; rank < static_cast<int>(executors_.size()); ++rank) {
    executors_[rank]->states.clear();
    for (const LocalPort& local : plan_->ranks[rank].states) {
      Pieces& state = states_.at(plan_->states[local.port].name);
      executors_[rank]->states.push_back(state.locals[state.sharding.mesh->position_of(rank)].data());
    }
  }
}

void ThreadRanks::reset_state() {
  states_.clear();
  plan_.reset();
}

std::vector<int64_t> ThreadRanks::bytes_received() const {
  std::vector<int64_t> bytes;
  for (const auto& communicator : communicators_) bytes.push_back(communicator->bytes_received());
  return bytes;
}

void ThreadRanks::take_inputs(const Inputs& inputs) {
  for (size_t i = 0; i < feeds_.size(); ++i) {
    const Port& port = plan_->inputs[i];
    const auto& given = inputs.at(port.name);
    if (const auto* global = std::get_if<Tensor>(&given)) {
      feeds_[i] = {aligned(*global)};
      continue;
    }
    const Pieces& pieces = std::get<ShardedTensor>(given).pieces();
    if (!port.type.is_static()) {
      feeds_[i] = {gather(pieces)};
    } else {
      const bool fits = same_placement(pieces.sharding, port.sharding);
      feeds_[i].pieces = std::make_shared<Pieces>(fits ? pieces : rearrange(pieces, port.sharding));
    }
  }
}

Tensor ThreadRanks::new_output(size_t port) {
  const Type& type = plan_->outputs[port].type;
  const int64_t bytes = type.byte_size();
  std::array<OutputMemory, 2>& kept = output_memory_[port];
  const auto is_reusable = [&](const OutputMemory& memory) {
    return memory.data.use_count() == 1 && memory.bytes >= bytes && memory.bytes <= 2 * bytes;
  };
  if (!is_reusable(kept[0])) {
    std::swap(kept[0], kept[1]);
    if (!is_reusable(kept[0])) kept[0] = {allocate_bytes(bytes), bytes};
  }
  return Tensor::wrap(type.dtype, type.shape, kept[0].data.get(), kept[0].data).with_lod(type.lod);
}

void ThreadRanks::feed(int rank) {
  RankExecutor& executor = *executors_[rank];
  const std::vector<LocalPort>& locals = plan_->ranks[rank].inputs;
  for (size_t i = 0; i < locals.size(); ++i) {
    const LocalPort& local = locals[i];
    const Port& port = plan_->inputs[local.port];
    Feed& given = feeds_[local.port];
    if (!port.type.is_static()) {
      executor.slot(local.value) = given.global;
    } else if (given.pieces) {
      executor.inputs[i] =
          const_cast<void*>(given.pieces->locals[port.sharding.mesh->position_of(rank)].data());
    } else if (local.global_offset) {
      executor.inputs[i] = static_cast<std::byte*>(given.global.data()) + *local.global_offset;
    } else {
      executor.inputs[i] = executor.spare() + local.spare_offset;
      local.feed.run_local(given.global.data(), executor.inputs[i], executor.pool());
    }
  }
}

void ThreadRanks::collect(int rank) {
  RankExecutor& executor = *executors_[rank];
  const Plan::Rank& mine = plan_->ranks[rank];
  const Module& module = mine.program->module;
  for (size_t i = 0; i < mine.outputs.size(); ++i) {
    const LocalPort& local = mine.outputs[i];
    if (!plan_->outputs[local.port].type.is_static()) continue;
    copy_bytes(executor.outputs[i], executor.address_of(local.value), module.type(local.value).byte_size());
    if (void* global = global_outputs_[local.port])
      local.drain.run(executor.outputs[i], global, executor.pool());
  }
  // By way of the spare bytes, since one state's new value may lie in another's buffer.
  for (const LocalPort& local : mine.new_states) {
    copy_bytes(executor.spare() + local.spare_offset, executor.address_of(local.value),
               module.type(local.value).byte_size());
  }
  for (const LocalPort& local : mine.new_states) {
    copy_bytes(executor.address_of(local.state), executor.spare() + local.spare_offset,
               module.type(local.value).byte_size());
  }
}

void ThreadRanks::run_rank(int rank) {
  try {
    feed(rank);
    executors_[rank]->run();
    collect(rank);
  } catch (const PeerFailed&) {
    communicators_[rank]->abandon();
  } catch (...) {
    failures_[rank] = std::current_exception();
    communicators_[rank]->abandon();
  }
}

void ThreadRanks::run_ranks() {
  for (const auto& communicator : communicators_) communicator->reset();
  std::fill(failures_.begin(), failures_.end(), nullptr);
  // A rank's task throws nothing, and the pool has a thread for each, so all of them run side by side.
  rank_threads_.run(rank_threads_.size(), [this](int64_t rank, int) { run_rank(static_cast<int>(rank)); });
  std::fill(feeds_.begin(), feeds_.end(), Feed{});
  for (const std::exception_ptr& failure : failures_) {
    if (failure) std::rethrow_exception(failure);
  }
}

// Every rank has all of it. The copy parts it from the caller's input or the weight that it may be.
Tensor ThreadRanks::take_dynamic_output(size_t port) {
  const std::vector<LocalPort>& locals = plan_->ranks[0].outputs;
  const auto local =
      std::find_if(locals.begin(), locals.end(), [&](const LocalPort& one) { return one.port == port; });
  return clone(executors_[0]->slot(local->value));
}

// What the ranks have left of an output in their spare bytes.
Pieces ThreadRanks::staged_pieces(size_t port) const {
  const Port& global = plan_->outputs[port];
  Pieces pieces{global.type, global.sharding};
  for (const int rank : global.sharding.mesh->ranks()) {
    const Plan::Rank& mine = plan_->ranks[rank];
    for (const LocalPort& local : mine.outputs) {
      if (local.port != port) continue;
      const Shape& shape = mine.program->module.type(local.value).shape;
      pieces.locals.push_back(
          Tensor::wrap(global.type.dtype, shape, executors_[rank]->spare() + local.spare_offset));
    }
  }
  return pieces;
}

std::vector<Tensor> ThreadRanks::run(const Inputs& inputs) {
  take_inputs(inputs);
  std::vector<Tensor> outputs(plan_->outputs.size());
  for (size_t port = 0; port < outputs.size(); ++port) {
    const Port& global = plan_->outputs[port];
    if (global.type.is_static() && global.sharding.partial.empty()) outputs[port] = new_output(port);
    global_outputs_[port] = outputs[port].data();
  }
  for (size_t rank = 0; rank < executors_.size(); ++rank) {
    const std::vector<LocalPort>& locals = plan_->ranks[rank].outputs;
    for (size_t i = 0; i < locals.size(); ++i) {
      const LocalPort& local = locals[i];
      executors_[rank]->outputs[i] =
          local.global_offset ? static_cast<std::byte*>(global_outputs_[local.port]) + *local.global_offset
                              : executors_[rank]->spare() + local.spare_offset;
    }
  }
  run_ranks();
  for (size_t port = 0; port < outputs.size(); ++port) {
    if (!plan_->outputs[port].type.is_static()) {
      outputs[port] = take_dynamic_output(port);
    } else if (!plan_->outputs[port].sharding.partial.empty()) {
      outputs[port] = gather(staged_pieces(port));
    }
  }
  return outputs;
}

std::vector<ShardedTensor> ThreadRanks::run_sharded(const Inputs& inputs) {
  take_inputs(inputs);
  std::fill(global_outputs_.begin(), global_outputs_.end(), nullptr);
  std::vector<Pieces> pieces;
  for (const Port& port : plan_->outputs)
    pieces.push_back({port.type, port.sharding, std::vector<Tensor>(port.sharding.mesh->size())});
  for (int rank = 0; rank < static_cast<int>(executors_.size()); ++rank) {
    const Plan::Rank& mine = plan_->ranks[rank];
    for (size_t i = 0; i < mine.outputs.size(); ++i) {
      const Type& type = mine.program->module.type(mine.outputs[i].value);
      if (!type.is_static()) continue;
      Pieces& output = pieces[mine.outputs[i].port];
      Tensor& local = output.locals[output.sharding.mesh->position_of(rank)];
      local = uninitialized_tensor(type.dtype, type.shape);
      executors_[rank]->outputs[i] = local.data();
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
