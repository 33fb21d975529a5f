#include "interpreter/cuda/rank_ports.h"

#include <algorithm>

#include "kernels/cuda/runtime/status.h"

namespace pirogue::cuda {
namespace {

// In each direction. Beyond it the bytes take longer than a call does.
constexpr int64_t kMostPackedBytes = 1 << 20;
// The most that a thread moves at once. Copies that are made of whole packets share a launch.
constexpr int64_t kPacketBytes = 16;
static_assert(sizeof(Fault) % kPacketBytes == 0 && sizeof(Fault) <= kAlignment);

struct ByteCopy {
  const void* from;
  void* to;
  int64_t bytes;
};

void enqueue_together(const std::vector<ByteCopy>& copies, cudaStream_t stream) {
  std::vector<BoxCopy> boxes;
  for (const ByteCopy& copy : copies) boxes.push_back({{copy.bytes}, {0, {1}}, {0, {1}}, 1});
  std::vector<CopyJob> jobs;
  for (size_t i = 0; i < copies.size(); ++i) jobs.push_back({&boxes[i], copies[i].from, copies[i].to});
  enqueue_copies(jobs, stream);
}

}  // namespace

std::vector<RankPorts::Port> RankPorts::ports_of(const Values& values, const std::vector<Place>& places,
                                                 const DeviceProgram& program, const RankMemory& memory) {
  std::vector<Port> ports;
  for (size_t index = 0; index < values.size(); ++index) {
    const Type& type = program.module.type(values[index]);
    const Place place = places.empty() ? Place::Host : places[index];
    if (!type.is_static() || type.size() == 0 || place == Place::Nowhere) continue;
    const int64_t bytes = type.byte_size();
    const int64_t whole_packets = (bytes + kPacketBytes - 1) / kPacketBytes * kPacketBytes;
    ports.push_back({index, memory.address_of(values[index]), bytes,
                     memory.is_padded(values[index]) ? whole_packets : bytes, place});
  }
  std::stable_sort(ports.begin(), ports.end(),
                   [](const Port& a, const Port& b) { return a.bytes < b.bytes; });
  return ports;
}

int64_t RankPorts::room_for(std::span<const Port> ports) {
  int64_t bytes = 0;
  for (const Port& port : ports)
    bytes += port.place == Place::Host && port.bytes <= kMostPackedBytes ? padded(port.bytes) : 0;
  return std::min(bytes, kMostPackedBytes);
}

void RankPorts::pack(std::span<Port> ports, std::byte* room) {
  int64_t used = 0;
  for (Port& port : ports) {
    if (port.place != Place::Host || used + port.bytes > kMostPackedBytes) continue;
    port.packed = room + used;
    used += padded(port.bytes);
  }
}

void RankPorts::use(const DeviceProgram& program, const RankMemory& memory, const PortPlaces& places) {
  inputs_ = ports_of(program.inputs, places.inputs, program, memory);
  outputs_ = ports_of(program.outputs, places.outputs, program, memory);
  if (const int64_t wanted = kAlignment + room_for(inputs_) + room_for(outputs_); wanted > capacity_) {
    pinned_ = allocate_pinned(wanted);
    capacity_ = wanted;
  }
  pack(inputs_, pinned_.get() + kAlignment);
  pack(outputs_, pinned_.get() + kAlignment + room_for(inputs_));
  delays_states_ = std::any_of(outputs_.begin(), outputs_.end(), [&](const Port& port) {
    return port.packed == nullptr && memory.lies_in_replaced_state(program.outputs[port.index]);
  });
}

std::vector<void*> RankPorts::addresses() const {
  std::vector<void*> addresses = {pinned_.get()};
  for (const auto* ports : {&inputs_, &outputs_}) {
    for (const Port& port : *ports) addresses.insert(addresses.end(), {port.on_gpu, port.packed});
  }
  return addresses;
}

// The caller's tensor may be on another GPU, which CUDA tells by its address.
void RankPorts::copy_between_gpus(void* to, const void* from, int64_t bytes) const {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, queue_.stream()),
        "cudaMemcpyAsync of a device tensor");
}

void RankPorts::feed(const void* const* inputs) {
  for (const Port& port : inputs_) {
    if (port.packed != nullptr) {
      queue_.copy_on_host(port.packed, inputs[port.index], port.bytes);
    } else if (port.place == Place::Gpu) {
      copy_between_gpus(port.on_gpu, inputs[port.index], port.bytes);
    } else {
      queue_.upload(port.on_gpu, inputs[port.index], port.bytes);
    }
  }
}

void RankPorts::enqueue_unpacking() const {
  std::vector<ByteCopy> copies;
  for (const Port& port : inputs_) {
    if (port.packed != nullptr) copies.push_back({port.packed, port.on_gpu, port.padded_bytes});
  }
  enqueue_together(copies, queue_.stream());
}

void RankPorts::enqueue_packing() const {
  std::vector<ByteCopy> copies = {{queue_.fault_on_gpu(), pinned_.get(), sizeof(Fault)}};
  for (const Port& port : outputs_) {
    if (port.packed != nullptr) copies.push_back({port.on_gpu, port.packed, port.padded_bytes});
  }
  enqueue_together(copies, queue_.stream());
}

void RankPorts::begin_downloads(void* const* outputs) {
  for (const Port& port : outputs_) {
    if (port.packed != nullptr || outputs[port.index] == nullptr) continue;
    if (port.place == Place::Gpu) {
      copy_between_gpus(outputs[port.index], port.on_gpu, port.bytes);
    } else {
      queue_.download(outputs[port.index], port.on_gpu, port.bytes);
    }
  }
}

void RankPorts::finish(void* const* outputs) {
  queue_.wait_with_fault_in(pinned_.get());
  for (const Port& port : outputs_) {
    if (port.packed != nullptr && outputs[port.index] != nullptr)
      queue_.copy_on_host(outputs[port.index], port.packed, port.bytes);
  }
}

}  // namespace pirogue::cuda
