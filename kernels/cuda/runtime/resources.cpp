#include "kernels/cuda/runtime/resources.h"

#include <algorithm>
#include <limits>

#include "ir/support/bytes_text.h"
#include "ir/support/error.h"
#include "kernels/cuda/runtime/status.h"

namespace pirogue::cuda {
namespace {

int current_device() {
  int device = 0;
  check(cudaGetDevice(&device), "cudaGetDevice");
  return device;
}

void check_allocation(cudaError_t status, const char* call, int64_t bytes, std::string_view purpose) {
  if (status != cudaErrorMemoryAllocation) return check(status, call);
  static_cast<void>(cudaGetLastError());
  size_t free = 0;
  size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
  fail_run("{} has too little memory for {}: that takes {}, and {} of its {} are free",
           describe_gpu(current_device()), purpose, bytes_text(bytes), bytes_text(static_cast<int64_t>(free)),
           bytes_text(static_cast<int64_t>(total)));
}

Stream stream_with_priority(int priority) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, priority),
        "cudaStreamCreateWithPriority");
  return Stream(stream);
}

}  // namespace

std::string describe_gpu(int device) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, device), "cudaGetDeviceProperties");
  return fmt::format("GPU {} ({})", device, static_cast<const char*>(properties.name));
}

OnDevice::OnDevice(int device) : previous_(current_device()), switched_(previous_ != device) {
  check(cudaSetDevice(device), "cudaSetDevice");
}

OnDevice::~OnDevice() {
  if (switched_) cudaSetDevice(previous_);
}

Stream make_stream() { return stream_with_priority(0); }
// Lower is sooner, and CUDA clamps the number to the device's range.
Stream make_urgent_stream() { return stream_with_priority(-1); }

Event make_event(unsigned flags) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags), "cudaEventCreateWithFlags");
  return Event(event);
}

std::shared_ptr<std::byte> allocate_on_device(int64_t bytes, std::string_view purpose) {
  void* memory = nullptr;
  check_allocation(cudaMalloc(&memory, std::max<int64_t>(bytes, 1)), "cudaMalloc", bytes, purpose);
  return {static_cast<std::byte*>(memory), [](std::byte* block) { cudaFree(block); }};
}

std::shared_ptr<std::byte> allocate_pinned(int64_t bytes) {
  void* memory = nullptr;
  const cudaError_t status = cudaMallocHost(&memory, bytes);
  if (status != cudaSuccess)
    fail_status(status, fmt::format("pinning {} of host memory", bytes_text(bytes)).c_str());
  return {static_cast<std::byte*>(memory), [](std::byte* block) { cudaFreeHost(block); }};
}

void Buffer::reserve(int64_t bytes, std::string_view purpose) {
  if (memory_ && bytes <= capacity_) return;
  memory_.reset();
  memory_ = allocate_on_device(bytes, purpose);
  capacity_ = bytes;
}

std::shared_ptr<void> StreamPool::allocate(int64_t bytes, std::string_view purpose) {
  if (!pool_) {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, current_device()};
    cudaMemPool_t pool = nullptr;
    check(cudaMemPoolCreate(&pool, &properties), "cudaMemPoolCreate");
    pool_.reset(pool);
    // Otherwise each wait for the stream would hand the pool's memory back to the system.
    uint64_t kept = std::numeric_limits<uint64_t>::max();
    check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept), "cudaMemPoolSetAttribute");
  }
  void* memory = nullptr;
  check_allocation(cudaMallocFromPoolAsync(&memory, std::max<int64_t>(bytes, 1), pool_.get(), stream_),
                   "cudaMallocFromPoolAsync", bytes, purpose);
  return {memory, [stream = stream_](void* block) { cudaFreeAsync(block, stream); }};
}

}  // namespace pirogue::cuda
