#pragma once

// The simulated machine behind the double of the CUDA runtime, for tests and for the other doubles.
//
// Device memory is host memory of the exact size asked for, filled with 0xFF (NaN, or -1). Work on a stream
// runs only once the host waits for it, and then as far from the order of issue as streams and events allow.
// One piece of work runs at a time, on whichever thread waits.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace pirogue::simulated {

struct Machine {
  int devices = 1;
  size_t memory_bytes = size_t{4} << 30;  // of each device
  bool has_driver = true;
};

// Sets the machine until the end of the test. Each begins with a default Machine.
void set_machine(const Machine& machine);

// The same, for as long as it lives.
class ScopedMachine {
 public:
  explicit ScopedMachine(const Machine& machine);
  ScopedMachine(const ScopedMachine&) = delete;
  ScopedMachine& operator=(const ScopedMachine&) = delete;
  ~ScopedMachine();

 private:
  Machine previous_;
};

// A use that the documentation forbids.
struct Misuse : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Notes a misuse. A test that ends with one that it has not taken fails.
void report_misuse(const std::string& message);
std::vector<std::string> take_misuses();

// Puts `work` on a stream of the current device, or into the graph that the stream is capturing, from which
// it may run many times: so capture arguments by value. While it runs, that device is the current one. If it
// throws, that is a misuse, and the next wait for the device gives cudaErrorLaunchFailure. A status other
// than cudaSuccess is also left for cudaGetLastError.
cudaError_t enqueue(cudaStream_t stream, std::string_view what, std::function<void()> work);

// Work that waits for other devices. `start` is called when its turn comes, and what it returns is called
// until that gives true.
using Attempt = std::function<bool()>;
cudaError_t enqueue_waiting(cudaStream_t stream, std::string_view what, std::function<Attempt()> start);

bool is_capturing(cudaStream_t stream);
int current_device();

enum class Memory : uint8_t { Pageable, Pinned, Device };
Memory memory_of(const void* pointer);
// Throws Misuse unless the range lies in one live allocation of the current device. An empty range passes.
void require_device(const void* pointer, size_t bytes, std::string_view what);

// What has been asked of the runtime since the program began.
struct Counts {
  int64_t launches = 0;  // calls of `enqueue` outside a capture
  int64_t captures = 0;
  int64_t graph_launches = 0;
  int64_t host_waits = 0;  // waits and queries that found work to finish
  int64_t allocations = 0;
  int64_t bytes_to_device = 0;
  int64_t bytes_to_host = 0;
};
Counts counts();
size_t allocated_bytes(int device);

}  // namespace pirogue::simulated
