#pragma once

// What the parts of the runtime's double share. All of it is guarded by `Runtime::mutex`.

#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <thread>

#include "tests/cuda/doubles/simulator.h"

namespace pirogue::simulated {

struct Work {
  std::string what;
  std::function<Attempt()> start;  // gives no attempt if it has finished
  bool waits_for_peers = false;
};

// One issue of a piece of work. With no work, it only joins others.
struct Task {
  std::shared_ptr<const Work> work;
  int device = 0;
  std::vector<std::shared_ptr<Task>> after;  // latest first
  int64_t number = 0;
  int64_t visited_in = 0;
  Attempt attempt;
  bool done = false;
};
using TaskRef = std::shared_ptr<Task>;

struct Graph {
  struct Node {
    std::shared_ptr<const Work> work;
    std::set<size_t> after;
  };
  int device = 0;
  std::vector<Node> nodes;
  std::vector<std::shared_ptr<void>> keepsakes;  // live as long as the graph and its instances
};

struct Capture {
  Graph graph;
  cudaStream_t origin = nullptr;
  std::thread::id thread;
  cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  bool invalidated = false;
  bool ended = false;
};

// Where a stream has got to, or where an event was recorded.
struct Position {
  TaskRef task;
  std::shared_ptr<Capture> capture;
  std::set<size_t> nodes;  // of the capture
};

struct Allocation {
  size_t bytes = 0;
  Memory kind = Memory::Device;
  int device = 0;
};

}  // namespace pirogue::simulated

// The handles' types, which CUDA's headers only declare.
struct CUstream_st {
  int device = 0;
  bool blocking = true;  // it is ordered with the default stream
  pirogue::simulated::Position position;
  int64_t uses = 0;  // work and events put on it
};
struct CUevent_st {
  using Time = std::optional<std::chrono::steady_clock::time_point>;
  int device = 0;
  pirogue::simulated::Position position;
  std::shared_ptr<Time> reached;  // null if it was made without timing
};
struct CUgraph_st : pirogue::simulated::Graph {};
struct CUgraphExec_st : pirogue::simulated::Graph {};

namespace pirogue::simulated {

struct Runtime {
  std::recursive_mutex mutex;
  Machine machine;
  Counts counts;
  std::vector<std::string> misuses;

  std::map<const std::byte*, Allocation> allocations;
  std::set<cudaStream_t> streams;
  std::map<int, CUstream_st> default_streams;
  std::vector<TaskRef> unfinished;
  std::set<int> faulted_devices;
  int64_t tasks = 0;
  int64_t passes = 0;
  int64_t steps = 0;  // counts the tasks that have started or finished
};
Runtime& runtime();

using Lock = std::unique_lock<std::recursive_mutex>;
inline Lock lock_runtime() { return Lock(runtime().mutex); }

// Leaves `status` for cudaGetLastError, and gives it back.
cudaError_t failed(cudaError_t status);
// The same, for a misuse.
cudaError_t rejected(cudaError_t status, const std::string& message);
// Makes `device` the calling thread's, and gives the one before.
int switch_device(int device);

// Null if there is no such stream. The null handle is the current device's default stream.
CUstream_st* find_stream(cudaStream_t handle);
// Rejects a call that may not be made while a capture is under way, and spoils that capture.
cudaError_t forbid_in_capture(std::string_view call);

TaskRef add_task(int device, std::shared_ptr<const Work> work, std::vector<TaskRef> after);
// Runs what `task` needs. Without `block` it gives cudaErrorNotReady if that waits for other threads.
cudaError_t finish(Lock& lock, TaskRef task, bool block = true);
cudaError_t finish_device(Lock& lock, int device);

}  // namespace pirogue::simulated
