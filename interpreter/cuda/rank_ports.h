#pragma once

#include <span>
#include <vector>

#include "interpreter/cuda/rank_memory.h"
#include "interpreter/cuda/rank_queue.h"

namespace pirogue::cuda {

// Moves a rank's static inputs and outputs between the caller and the GPU. The small ones are packed into
// pinned memory that stays in place, which kernels read and write directly. So their copies are part of the
// run's graph, and a copy engine has no turn in it. The others are staged by the queue, before and after the
// graph.
// A device tensor is copied outside the graph too, since its address changes from run to run.
class RankPorts {
 public:
  explicit RankPorts(RankQueue& queue) : queue_(queue) {}

  void use(const DeviceProgram& program, const RankMemory& memory, const PortPlaces& places);
  // Those that `enqueue_unpacking` and `enqueue_packing` leave in a graph.
  std::vector<void*> addresses() const;

  // Whether the states' update would overwrite an output before `begin_downloads`, and so must follow that.
  bool delays_states() const { return delays_states_; }

  // A run calls these in order. Only the two that enqueue may be captured.
  void feed(const void* const* inputs);
  void enqueue_unpacking() const;
  void enqueue_packing() const;
  void begin_downloads(void* const* outputs);
  // Waits for the run.
  void finish(void* const* outputs);

 private:
  using Place = PortPlaces::Place;
  struct Port {
    size_t index = 0;  // among the program's inputs or outputs
    void* on_gpu = nullptr;
    int64_t bytes = 0;
    int64_t padded_bytes = 0;     // that may be copied with it, to make whole packets
    Place place = Place::Host;    // of the caller's buffer
    std::byte* packed = nullptr;  // null if it is copied outside the graph
  };

  static std::vector<Port> ports_of(const Values& values, const std::vector<Place>& places,
                                    const DeviceProgram& program, const RankMemory& memory);
  static int64_t room_for(std::span<const Port> ports);
  static void pack(std::span<Port> ports, std::byte* room);
  void copy_between_gpus(void* to, const void* from, int64_t bytes) const;

  RankQueue& queue_;
  std::shared_ptr<std::byte> pinned_;  // the fault, then the inputs, then the outputs
  int64_t capacity_ = 0;
  std::vector<Port> inputs_;  // the smallest first
  std::vector<Port> outputs_;
  bool delays_states_ = false;
};

}  // namespace pirogue::cuda
