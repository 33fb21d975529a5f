#pragma once

#include <map>
#include <string>
#include <vector>

#include "interpreter/cuda/device_program.h"

namespace pirogue::cuda {

// A rank's buffers on its GPU, and its states. The programs that it runs take turns in it. It moves
// only when it has to grow, so their graphs outlast a change of program.
class RankMemory {
 public:
  struct State {
    Type type;
    std::shared_ptr<std::byte> data;
  };

  // Memory for a state, which is the old one if that has the size.
  const State& place_state(const std::string& name, const Type& type);
  const State& state(const std::string& name) const { return states_.at(name); }

  void use(const DeviceProgram& program);
  // Of a static value.
  void* address_of(ValueId value) const;
  // Whether it starts the memory of an input or an output, which is padded to kAlignment.
  bool is_padded(ValueId value) const;
  // Whether it lies where `update_states` writes.
  bool lies_in_replaced_state(ValueId value) const;
  // All that a graph of the program may hold.
  std::vector<void*> addresses() const;
  // The address of each of the program's `addressed` values.
  const std::vector<void*>& table() const { return table_; }
  std::byte* workspace() const { return workspace_.data(); }
  std::byte* scratch() const { return scratch_.data(); }
  // Of the static inputs and outputs.
  int64_t port_bytes() const { return port_bytes_; }

  // With the weights of the current program.
  int64_t bytes() const;

  // Copies the new states that were not computed in their places.
  void update_states(Fault* fault, cudaStream_t stream) const;

 private:
  const DeviceProgram* program_ = nullptr;
  Buffer ports_;
  Buffer arena_;
  Buffer workspace_;  // the kernels', and at the end of a run the new states'
  Buffer scratch_;    // the exchanges'
  std::map<std::string, State> states_;

  std::vector<int64_t> input_offsets_;
  std::vector<int64_t> output_offsets_;
  int64_t port_bytes_ = 0;
  std::vector<std::byte*> state_buffers_;
  std::vector<void*> table_;
};

}  // namespace pirogue::cuda
