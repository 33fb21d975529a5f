#pragma once

// Runs device code on the host. Blocks run one at a time, and each thread is a fiber that runs until it must
// wait for others. A warp runs as far ahead of the next as barriers allow, and the order of blocks, warps and
// lanes is reversed from one launch to the next, so a missing barrier gives a wrong result.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace pirogue::emulation {

// Where the running thread is.
struct Place {
  uint3 thread;
  uint3 block;
  dim3 threads;
  dim3 blocks;
  int lane;
  unsigned waits;  // how many of the block's threads have waited for earlier kernels
};
extern Place place;

// A kernel with its arguments.
struct Call {
  const void* kernel;
  void (*run)(const void* kernel, const void* arguments);
  const void* arguments;
  size_t argument_bytes;
};

// Puts the call on the stream, with a copy of its arguments, unless a GPU would refuse it.
cudaError_t launch(const cudaLaunchConfig_t& config, const Call& call);
// Reports a misuse, and gives false, if it is the start of an allocation on the host.
bool check_pointer(const void* pointer);
cudaError_t allow_shared_bytes(const void* kernel, int bytes);
// Runs every thread of one block. Throws simulated::Misuse if a GPU could hang or fault.
void run_block(const Call& call, void* shared_memory, bool backward);

// While it lives, only the last blocks of each launch run. That reaches indices beyond 2^31 quickly.
class OnlyLastBlocks {
 public:
  explicit OnlyLastBlocks(unsigned count);
  OnlyLastBlocks(const OnlyLastBlocks&) = delete;
  OnlyLastBlocks& operator=(const OnlyLastBlocks&) = delete;
  ~OnlyLastBlocks();
};

// The rest is for device code.

void* shared_memory();
// Ends the launch as a misuse.
[[noreturn]] void stop(const char* cause);
void wait_for_block(const char* file, int line);

// What a lane hands to the others.
struct Offer {
  alignas(8) unsigned char bytes[24];
};
// Waits for the lanes in `mask`, and returns what each lane offered.
const Offer* meet_lanes(unsigned mask, const void* offer, size_t bytes);

// Of 16 bytes, which are zeros if `from` is null. It is done only when the thread waits for it.
void start_copy(void* to, const void* from);
void finish_copies();

}  // namespace pirogue::emulation
