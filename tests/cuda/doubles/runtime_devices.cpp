// The runtime's double: devices and errors.

#include <cstdio>
#include <utility>

#include "tests/cuda/doubles/runtime_state.h"

namespace pirogue::simulated {
namespace {

// As in CUDA, each thread has its own.
struct ThreadState {
  int device = 0;
  cudaError_t last_error = cudaSuccess;
};

ThreadState& this_thread() {
  thread_local ThreadState state;
  return state;
}

cudaError_t check_device(int device) {
  const Lock lock = lock_runtime();
  const Machine& machine = runtime().machine;
  if (!machine.has_driver) return failed(cudaErrorInsufficientDriver);
  if (machine.devices == 0) return failed(cudaErrorNoDevice);
  if (device >= 0 && device < machine.devices) return cudaSuccess;
  return rejected(cudaErrorInvalidDevice, "there is no device " + std::to_string(device));
}

// An H100, but with few multiprocessors, so that small tensors too go round grid-stride loops.
constexpr int kMultiprocessors = 2;
constexpr int kSharedBytes = 48 << 10;
constexpr int kOptInSharedBytes = 227 << 10;

}  // namespace

Runtime& runtime() {
  static auto* const kRuntime = new Runtime;  // never destroyed, since static objects may hold device memory
  return *kRuntime;
}

void set_machine(const Machine& machine) {
  const Lock lock = lock_runtime();
  runtime().machine = machine;
  this_thread() = {};
}

ScopedMachine::ScopedMachine(const Machine& machine) : previous_(runtime().machine) { set_machine(machine); }
ScopedMachine::~ScopedMachine() { set_machine(previous_); }

void report_misuse(const std::string& message) {
  const Lock lock = lock_runtime();
  runtime().misuses.push_back(message);
}

std::vector<std::string> take_misuses() {
  const Lock lock = lock_runtime();
  return std::exchange(runtime().misuses, {});
}

Counts counts() {
  const Lock lock = lock_runtime();
  return runtime().counts;
}

cudaError_t failed(cudaError_t status) { return this_thread().last_error = status; }

cudaError_t rejected(cudaError_t status, const std::string& message) {
  report_misuse(message);
  return failed(status);
}

int current_device() { return this_thread().device; }
int switch_device(int device) { return std::exchange(this_thread().device, device); }

}  // namespace pirogue::simulated

using namespace pirogue::simulated;

cudaError_t cudaGetDeviceCount(int* count) {
  if (const cudaError_t status = check_device(0)) return status;
  const Lock lock = lock_runtime();
  *count = runtime().machine.devices;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = current_device();
  return check_device(*device);
}

cudaError_t cudaSetDevice(int device) {
  if (const cudaError_t status = check_device(device)) return status;
  switch_device(device);
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) {
  const Lock lock = lock_runtime();
  *version = runtime().machine.has_driver ? CUDART_VERSION : 0;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  const std::map<cudaDeviceAttr, int> known = {
      {cudaDevAttrComputeCapabilityMajor, 9},
      {cudaDevAttrComputeCapabilityMinor, 0},
      {cudaDevAttrMultiProcessorCount, kMultiprocessors},
      {cudaDevAttrMaxThreadsPerBlock, 1024},
      {cudaDevAttrMaxThreadsPerMultiProcessor, 2048},
      {cudaDevAttrMaxSharedMemoryPerBlock, kSharedBytes},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, kOptInSharedBytes},
      {cudaDevAttrWarpSize, 32},
  };
  if (const cudaError_t status = check_device(device)) return status;
  if (!known.contains(attribute)) return rejected(cudaErrorInvalidValue, "the double lacks this attribute");
  *value = known.at(attribute);
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  if (const cudaError_t status = check_device(device)) return status;
  const Lock lock = lock_runtime();
  *properties = {};
  std::snprintf(properties->name, sizeof properties->name, "Simulated GPU");
  properties->uuid.bytes[0] = static_cast<char>(device + 1);
  properties->major = 9;
  properties->totalGlobalMem = runtime().machine.memory_bytes;
  properties->multiProcessorCount = kMultiprocessors;
  properties->maxThreadsPerBlock = 1024;
  properties->sharedMemPerBlock = kSharedBytes;
  properties->sharedMemPerBlockOptin = kOptInSharedBytes;
  properties->warpSize = 32;
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
  Lock lock = lock_runtime();
  for (cudaStream_t stream : runtime().streams) {
    if (!stream->position.capture || stream->device != current_device()) continue;
    stream->position.capture->invalidated = true;
    return rejected(cudaErrorStreamCaptureUnsupported, "cudaDeviceSynchronize during a capture");
  }
  return finish_device(lock, current_device());
}

cudaError_t cudaGetLastError() { return std::exchange(this_thread().last_error, cudaSuccess); }

const char* cudaGetErrorName(cudaError_t error) {
  switch (error) {
    case cudaSuccess:
      return "cudaSuccess";
    case cudaErrorMemoryAllocation:
      return "cudaErrorMemoryAllocation";
    case cudaErrorInsufficientDriver:
      return "cudaErrorInsufficientDriver";
    case cudaErrorNoDevice:
      return "cudaErrorNoDevice";
    case cudaErrorLaunchFailure:
      return "cudaErrorLaunchFailure";
    default:
      return "a misuse of the simulated runtime";
  }
}

const char* cudaGetErrorString(cudaError_t error) { return cudaGetErrorName(error); }
