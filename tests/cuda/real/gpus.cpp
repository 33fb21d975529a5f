// What the suites for any device run on in gpu_tests: the machine's own GPUs.

#include <cuda_runtime_api.h>

#include "tests/cuda/device/support.h"
#include "tests/suites/tested_device.h"

namespace pirogue::testing {
namespace {

int gpu_count() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}

class SkipWithoutGpu final : public ::testing::EmptyTestEventListener {
  void OnTestStart(const ::testing::TestInfo& /*test*/) override {
    if (gpu_count() == 0) GTEST_SKIP() << "there is no GPU";
  }
};

[[maybe_unused]] const bool kListens = [] {
  ::testing::UnitTest::GetInstance()->listeners().Append(new SkipWithoutGpu);
  return true;
}();

}  // namespace

std::vector<int> gpu_counts() { return {gpu_count()}; }
void use_gpus(int /*count*/) {}

CompileOptions on_tested_device(CompileOptions options, uint64_t /*seed*/) {
  options.device = Device::Cuda;
  options.reference_kernels = false;
  return options;
}

// Each case starts a session, and on several GPUs NCCL with it.
int64_t tested_share(int64_t cases) {
  const int64_t one_in = gpu_count() > 1 ? 50 : 4;
  return (cases + one_in - 1) / one_in;
}

}  // namespace pirogue::testing
