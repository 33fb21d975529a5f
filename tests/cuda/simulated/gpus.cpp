// What the suites for any device run on in cuda_backend_tests.

#include <array>

#include "tests/cuda/device/support.h"
#include "tests/cuda/doubles/simulator.h"
#include "tests/suites/case_runner.h"
#include "tests/suites/tested_device.h"

namespace pirogue::testing {

// To time the ways to do a product is to run each many times over, which is slow in the emulation.
const ScopedSetting kUntimed("PIROGUE_NO_TIMING");

std::vector<int> gpu_counts() { return {1, 2, 4}; }
void use_gpus(int count) { simulated::set_machine({.devices = count}); }

CompileOptions on_tested_device(CompileOptions options, uint64_t seed) {
  // A GPU for each rank, one for all, and a mixture.
  constexpr std::array kCounts = {64, 1, 2};
  use_gpus(static_cast<int>(setting("PIROGUE_TEST_GPUS", kCounts[seed % kCounts.size()])));
  options.device = Device::Cuda;
  options.reference_kernels = false;
  return options;
}

int64_t tested_share(int64_t cases) { return (cases + 7) / 8; }

}  // namespace pirogue::testing
