#include "interpreter/cuda/rank_memory.h"

#include <algorithm>
#include <set>

#include "kernels/cuda/training/assertion.h"

namespace pirogue::cuda {

const RankMemory::State& RankMemory::place_state(const std::string& name, const Type& type) {
  State& state = states_[name];
  if (!state.data || state.type.byte_size() != type.byte_size()) {
    state.data.reset();
    state.data = allocate_on_device(type.byte_size(), fmt::format("the state '{}'", name));
  }
  state.type = type;
  return state;
}

void RankMemory::use(const DeviceProgram& program) {
  const Module& module = program.module;
  size_t total = 0;
  size_t own = 0;  // outputs that lie elsewhere take no room here
  const auto place = [&](ValueId id, Storage::Kind kind) {
    const size_t bytes = module.type(id).is_static() ? module.type(id).byte_size() : 0;
    reserve(total, bytes);
    return static_cast<int64_t>(reserve(own, program.memory.values[id].kind == kind ? bytes : 0));
  };
  input_offsets_.clear();
  output_offsets_.clear();
  for (const ValueId id : program.inputs) input_offsets_.push_back(place(id, Storage::Kind::Input));
  for (const ValueId id : program.outputs) output_offsets_.push_back(place(id, Storage::Kind::Output));
  port_bytes_ = static_cast<int64_t>(total);
  size_t new_states = 0;
  for (const BoundProgram::StateUpdate& update : program.state_updates)
    reserve(new_states, module.type(update.value).byte_size());

  const auto purpose = [&](const char* what) { return fmt::format("rank {}'s {}", *module.rank, what); };
  ports_.reserve(padded(static_cast<int64_t>(own)), purpose("inputs and outputs"));
  arena_.reserve(program.memory.arena_bytes, purpose("working values"));
  workspace_.reserve(std::max(program.workspace_bytes, static_cast<int64_t>(new_states)),
                     purpose("workspace"));
  scratch_.reserve(program.scratch_bytes, purpose("messages"));

  program_ = &program;
  state_buffers_.clear();
  for (const std::string& name : program.state_names) state_buffers_.push_back(state(name).data.get());
  table_.clear();
  for (const ValueId id : program.addressed) table_.push_back(id == kNoValue ? nullptr : address_of(id));
}

void* RankMemory::address_of(ValueId value) const {
  const Storage& storage = program_->memory.values[value];
  std::byte* base = arena_.data();
  if (storage.kind == Storage::Kind::Loaded) base = program_->loaded[value].get();
  if (storage.kind == Storage::Kind::Input) base = ports_.data() + input_offsets_[storage.index];
  if (storage.kind == Storage::Kind::Output) base = ports_.data() + output_offsets_[storage.index];
  if (storage.kind == Storage::Kind::State) base = state_buffers_[storage.index];
  return base + storage.offset;
}

bool RankMemory::is_padded(ValueId value) const {
  const Storage& storage = program_->memory.values[value];
  return (storage.kind == Storage::Kind::Input || storage.kind == Storage::Kind::Output) &&
         storage.offset == 0;
}

bool RankMemory::lies_in_replaced_state(ValueId value) const {
  const std::vector<Storage>& storages = program_->memory.values;
  const auto replaces_it = [&](const BoundProgram::StateUpdate& update) {
    return storages[update.state].index == storages[value].index;
  };
  return storages[value].kind == Storage::Kind::State &&
         std::any_of(program_->state_updates.begin(), program_->state_updates.end(), replaces_it);
}

std::vector<void*> RankMemory::addresses() const {
  std::vector<void*> addresses = {ports_.data(), arena_.data(), workspace(), scratch()};
  addresses.insert(addresses.end(), state_buffers_.begin(), state_buffers_.end());
  return addresses;
}

int64_t RankMemory::bytes() const {
  int64_t bytes = ports_.size() + arena_.size() + workspace_.size() + scratch_.size();
  for (const auto& [name, state] : states_) bytes += state.type.byte_size();
  std::set<const void*> counted;
  for (ValueId id = 0; id < std::ssize(program_->loaded); ++id) {
    if (program_->loaded[id] && counted.insert(program_->loaded[id].get()).second)
      bytes += program_->module.type(id).byte_size();
  }
  return bytes;
}

// In two steps, since one state's new value may lie in another's buffer.
void RankMemory::update_states(Fault* fault, cudaStream_t stream) const {
  for (const bool saving : {true, false}) {
    size_t used = 0;
    for (const BoundProgram::StateUpdate& update : program_->state_updates) {
      const int64_t bytes = program_->module.type(update.value).byte_size();
      std::byte* saved = workspace() + reserve(used, bytes);
      if (saving) {
        copy_bytes(address_of(update.value), saved, bytes, stream);
      } else if (program_->defers_assertions) {
        launch_copy_unless_stopped(saved, address_of(update.state), bytes, {.fault = fault, .stops = true},
                                   stream);
      } else {
        copy_bytes(saved, address_of(update.state), bytes, stream);
      }
    }
  }
}

}  // namespace pirogue::cuda
