// What a GPU checks of a launch, and the loop over its blocks.

#include <algorithm>
#include <atomic>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "tests/cuda/doubles/simulator.h"
#include "tests/cuda/emulation/emulation.h"

// The sanitizer's: whether the address starts a block of the heap. GCC lacks the header that declares it.
extern "C" int __sanitizer_get_ownership(const volatile void* address);

namespace pirogue::emulation {
namespace {

constexpr size_t kSharedWithoutAsking = 48 << 10;
constexpr int kMostShared = 99 << 10;  // on the GPUs that have least, from sm_80 on

std::mutex mutex;
std::map<std::pair<int, const void*>, size_t> shared_allowed;  // by device and kernel
std::atomic<unsigned> last_blocks = 0;
bool backward = false;

const char* fault_in(const cudaLaunchConfig_t& config, const Call& call) {
  const dim3 blocks = config.gridDim;
  const dim3 threads = config.blockDim;
  const uint64_t thread_count = uint64_t{threads.x} * threads.y * threads.z;
  if (thread_count == 0 || thread_count > 1024 || threads.z > 64)
    return "a block has too few or too many threads";
  if (blocks.x == 0 || blocks.y == 0 || blocks.z == 0 || blocks.x > INT32_MAX || blocks.y > 65535 ||
      blocks.z > 65535)
    return "a grid has too few or too many blocks";
  const std::lock_guard lock(mutex);
  const auto allowed = shared_allowed.find({simulated::current_device(), call.kernel});
  if (config.dynamicSmemBytes > (allowed == shared_allowed.end() ? kSharedWithoutAsking : allowed->second))
    return "a block has more shared memory than it may";
  return nullptr;
}

void run_grid(const cudaLaunchConfig_t& config, const Call& call) {
  backward = !backward;
  place.blocks = config.gridDim;
  place.threads = config.blockDim;
  const unsigned count = last_blocks == 0 ? config.gridDim.x : std::min(config.gridDim.x, last_blocks.load());
  std::vector<unsigned char> shared(config.dynamicSmemBytes);
  for (unsigned z = 0; z < config.gridDim.z; ++z) {
    for (unsigned y = 0; y < config.gridDim.y; ++y) {
      for (unsigned i = 0; i < count; ++i) {
        place.block = {config.gridDim.x - (backward ? i + 1 : count - i), y, z};
        std::fill(shared.begin(), shared.end(), 0xff);
        place.waits = 0;
        run_block(call, shared.data(), backward);
        // The one attribute in use lets a kernel start early.
        if (config.numAttrs > 0 && place.waits != place.threads.x * place.threads.y * place.threads.z)
          throw simulated::Misuse("a kernel starts early, and not every thread waits for the one before it");
      }
    }
  }
}

}  // namespace

cudaError_t launch(const cudaLaunchConfig_t& config, const Call& call) {
  std::vector<const void*> words(call.argument_bytes / sizeof(void*) + 1);
  std::memcpy(words.data(), call.arguments, call.argument_bytes);
  if (const char* fault = fault_in(config, call)) {
    simulated::report_misuse(std::string("a kernel launch: ") + fault);
    return cudaErrorInvalidConfiguration;
  }
  return simulated::enqueue(config.stream, "a kernel", [config, call, words = std::move(words)] {
    run_grid(config, {call.kernel, call.run, words.data(), call.argument_bytes});
  });
}

bool check_pointer(const void* pointer) {
  const bool on_host = pointer != nullptr && __sanitizer_get_ownership(pointer) != 0 &&
                       simulated::memory_of(pointer) == simulated::Memory::Pageable;
  if (on_host) simulated::report_misuse("a kernel launch: an argument points to host memory");
  return !on_host;
}

cudaError_t allow_shared_bytes(const void* kernel, int bytes) {
  if (bytes > kMostShared) return cudaErrorInvalidValue;
  const std::lock_guard lock(mutex);
  shared_allowed[{simulated::current_device(), kernel}] = bytes;
  return cudaSuccess;
}

OnlyLastBlocks::OnlyLastBlocks(unsigned count) { last_blocks = count; }
OnlyLastBlocks::~OnlyLastBlocks() { last_blocks = 0; }

}  // namespace pirogue::emulation
