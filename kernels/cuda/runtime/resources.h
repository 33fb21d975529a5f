#pragma once

// Owners of what the CUDA runtime hands out. Each is made on the current device.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace pirogue::cuda {

// That of cudaMalloc, which the parts of a buffer keep to.
inline constexpr int64_t kAlignment = 256;
constexpr int64_t padded(int64_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

// "GPU 0 (NVIDIA H100)".
std::string describe_gpu(int device);

// Makes a device the thread's current one, and then puts the caller's back.
class OnDevice {
 public:
  explicit OnDevice(int device);
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice();

 private:
  int previous_ = 0;
  bool switched_ = false;
};

// Releasing fails only on a device that has failed already, which another call has reported.
struct Release {
  void operator()(cudaStream_t stream) const { cudaStreamDestroy(stream); }
  void operator()(cudaEvent_t event) const { cudaEventDestroy(event); }
  void operator()(cudaGraph_t graph) const { cudaGraphDestroy(graph); }
  void operator()(cudaGraphExec_t graph) const { cudaGraphExecDestroy(graph); }
  void operator()(cudaMemPool_t pool) const { cudaMemPoolDestroy(pool); }
};
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;
using Stream = Owned<cudaStream_t>;
using Event = Owned<cudaEvent_t>;

// Neither is ordered with the default stream. The GPU starts an urgent stream's blocks before others.
Stream make_stream();
Stream make_urgent_stream();
Event make_event(unsigned flags = cudaEventDisableTiming);

// Never null, even for no bytes. `purpose` is for the message when there is too little.
std::shared_ptr<std::byte> allocate_on_device(int64_t bytes, std::string_view purpose);
std::shared_ptr<std::byte> allocate_pinned(int64_t bytes);

// Device memory that only grows, and forgets what it held when it does.
class Buffer {
 public:
  void reserve(int64_t bytes, std::string_view purpose);
  std::byte* data() const { return memory_.get(); }
  int64_t size() const { return capacity_; }

 private:
  std::shared_ptr<std::byte> memory_;
  int64_t capacity_ = 0;
};

// Memory that is taken and given back in the order of one stream, with no wait.
class StreamPool {
 public:
  // The stream must outlive all that is allocated.
  explicit StreamPool(cudaStream_t stream) : stream_(stream) {}
  std::shared_ptr<void> allocate(int64_t bytes, std::string_view purpose);

 private:
  cudaStream_t stream_;
  Owned<cudaMemPool_t> pool_;  // made when first needed
};

}  // namespace pirogue::cuda
