// The runtime's double: allocations and copies.

#include <cstdlib>
#include <cstring>

#include "tests/cuda/doubles/runtime_state.h"

struct CUmemPoolHandle_st {
  int device = 0;
};

namespace pirogue::simulated {
namespace {

// The allocation that holds the whole range, or null.
const Allocation* find_allocation(const void* pointer, size_t bytes) {
  const auto* start = static_cast<const std::byte*>(pointer);
  auto found = runtime().allocations.upper_bound(start);
  if (found == runtime().allocations.begin()) return nullptr;
  --found;
  const auto offset = static_cast<size_t>(start - found->first);
  return offset < found->second.bytes && bytes <= found->second.bytes - offset ? &found->second : nullptr;
}

cudaError_t allocate(void** pointer, size_t bytes, Memory kind) {
  constexpr size_t kAlignment = 256;
  const Lock lock = lock_runtime();
  const Machine& machine = runtime().machine;
  *pointer = nullptr;
  if (!machine.has_driver) return failed(cudaErrorInsufficientDriver);
  if (const cudaError_t status = forbid_in_capture("an allocation")) return status;
  if (bytes == 0) return cudaSuccess;
  if (kind == Memory::Device &&
      (bytes > machine.memory_bytes || allocated_bytes(current_device()) > machine.memory_bytes - bytes))
    return failed(cudaErrorMemoryAllocation);
  if (posix_memalign(pointer, kAlignment, bytes) != 0) return failed(cudaErrorMemoryAllocation);
  std::memset(*pointer, 0xFF, bytes);
  runtime().allocations[static_cast<std::byte*>(*pointer)] = {bytes, kind, current_device()};
  ++runtime().counts.allocations;
  return cudaSuccess;
}

void release(void* pointer) {
  if (runtime().allocations.erase(static_cast<std::byte*>(pointer)) == 0) throw Misuse("it is freed twice");
  std::free(pointer);
}

// Like CUDA's, it waits for the device, which is how it can deadlock with a collective.
cudaError_t free_when_idle(void* pointer, Memory kind) {
  Lock lock = lock_runtime();
  if (const cudaError_t status = forbid_in_capture("freeing memory")) return status;
  if (pointer == nullptr) return cudaSuccess;
  const auto found = runtime().allocations.find(static_cast<std::byte*>(pointer));
  if (found == runtime().allocations.end() || found->second.kind != kind)
    return rejected(cudaErrorInvalidValue, "what is freed is no allocation of that kind");
  const cudaError_t status = finish_device(lock, found->second.device);
  release(pointer);
  return status;
}

// Only a copy that is left to tell its kind by the addresses is let reach another device.
void require_side(const void* pointer, size_t bytes, Memory kind, bool any_device, std::string_view what) {
  if (kind == Memory::Device && !any_device) require_device(pointer, bytes, what);
  if (kind == Memory::Pageable) return;
  const Allocation* allocation = find_allocation(pointer, bytes);
  if (allocation == nullptr || allocation->kind != kind)
    throw Misuse(std::string(what) + " leaves its buffer");
}

bool fits(cudaMemcpyKind kind, Memory to, Memory from) {
  const bool to_device = kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice;
  const bool from_device = kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice;
  return kind == cudaMemcpyDefault ||
         (to_device == (to == Memory::Device) && from_device == (from == Memory::Device));
}

bool overlap(const void* a, const void* b, size_t bytes) {
  const auto distance = reinterpret_cast<uintptr_t>(a) - reinterpret_cast<uintptr_t>(b);
  return distance < bytes || -distance < bytes;
}

}  // namespace

Memory memory_of(const void* pointer) {
  const Lock lock = lock_runtime();
  const Allocation* allocation = find_allocation(pointer, 0);
  return allocation == nullptr ? Memory::Pageable : allocation->kind;
}

void require_device(const void* pointer, size_t bytes, std::string_view what) {
  if (bytes == 0) return;
  const Lock lock = lock_runtime();
  const std::string subject(what);
  if (memory_of(pointer) != Memory::Device) throw Misuse(subject + " is not device memory");
  const Allocation* allocation = find_allocation(pointer, bytes);
  if (allocation == nullptr) throw Misuse(subject + " runs past the end of its allocation");
  if (allocation->device != current_device()) throw Misuse(subject + " is another device's memory");
}

size_t allocated_bytes(int device) {
  const Lock lock = lock_runtime();
  size_t bytes = 0;
  for (const auto& [start, allocation] : runtime().allocations) {
    if (allocation.kind == Memory::Device && allocation.device == device) bytes += allocation.bytes;
  }
  return bytes;
}

}  // namespace pirogue::simulated

using namespace pirogue::simulated;

cudaError_t cudaMalloc(void** pointer, size_t bytes) { return allocate(pointer, bytes, Memory::Device); }
cudaError_t cudaFree(void* pointer) { return free_when_idle(pointer, Memory::Device); }
cudaError_t cudaMallocHost(void** pointer, size_t bytes) { return allocate(pointer, bytes, Memory::Pinned); }
cudaError_t cudaFreeHost(void* pointer) { return free_when_idle(pointer, Memory::Pinned); }

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  const Lock lock = lock_runtime();
  *attributes = {};
  if (const Allocation* allocation = find_allocation(pointer, 0)) {
    attributes->type = allocation->kind == Memory::Device ? cudaMemoryTypeDevice : cudaMemoryTypeHost;
    attributes->device = allocation->device;
  }
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const Lock lock = lock_runtime();
  *total = runtime().machine.memory_bytes;
  *free = *total - std::min(*total, allocated_bytes(current_device()));
  return cudaSuccess;
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  if (properties->allocType != cudaMemAllocationTypePinned ||
      properties->location.type != cudaMemLocationTypeDevice)
    return rejected(cudaErrorInvalidValue, "a pool's memory must be pinned, on a device");
  *pool = new CUmemPoolHandle_st{properties->location.id};
  return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t /*pool*/, cudaMemPoolAttr attribute, void* /*value*/) {
  if (attribute == cudaMemPoolAttrReleaseThreshold) return cudaSuccess;
  return rejected(cudaErrorInvalidValue, "the double lacks this attribute");
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
  delete pool;
  return cudaSuccess;
}

cudaError_t cudaMallocFromPoolAsync(void** pointer, size_t bytes, cudaMemPool_t pool, cudaStream_t stream) {
  const Lock lock = lock_runtime();
  const CUstream_st* found = find_stream(stream);
  if (found == nullptr || found->device != pool->device || pool->device != current_device())
    return rejected(cudaErrorInvalidValue, "the pool, the stream and the current device differ");
  return allocate(pointer, bytes, Memory::Device);
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  if (is_capturing(stream))
    return rejected(cudaErrorInvalidValue, "a graph frees memory that is not its own");
  return enqueue(stream, "cudaFreeAsync", [pointer] { release(pointer); });
}

// From pageable memory it returns once the bytes are staged; into pageable memory, once they have come.
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  if (bytes == 0) return cudaSuccess;
  const Memory to_kind = memory_of(to);
  const Memory from_kind = memory_of(from);
  if (!fits(kind, to_kind, from_kind))
    return rejected(cudaErrorInvalidValue, "a copy's kind does not match its pointers");
  if (overlap(to, from, bytes)) return rejected(cudaErrorInvalidValue, "a copy's two sides overlap");
  if ((to_kind == Memory::Pageable || from_kind == Memory::Pageable) && is_capturing(stream))
    return rejected(cudaErrorStreamCaptureUnsupported, "a copy of pageable memory is captured");
  std::vector<std::byte> staged;
  if (from_kind == Memory::Pageable)
    staged.assign(static_cast<const std::byte*>(from), static_cast<const std::byte*>(from) + bytes);
  const cudaError_t status = enqueue(stream, "a copy", [=, staged = std::move(staged)] {
    require_side(to, bytes, to_kind, kind == cudaMemcpyDefault, "its destination");
    require_side(from, bytes, from_kind, kind == cudaMemcpyDefault, "its source");
    std::memcpy(to, staged.empty() ? from : staged.data(), bytes);
    if (from_kind != Memory::Device) runtime().counts.bytes_to_device += static_cast<int64_t>(bytes);
    if (to_kind != Memory::Device) runtime().counts.bytes_to_host += static_cast<int64_t>(bytes);
  });
  return status == cudaSuccess && to_kind == Memory::Pageable ? cudaStreamSynchronize(stream) : status;
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  if (bytes == 0) return cudaSuccess;
  return enqueue(stream, "a memset", [=] {
    require_device(to, bytes, "its destination");
    std::memset(to, value, bytes);
  });
}
