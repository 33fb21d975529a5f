// The emulation must find the faults that it is there to find.

#include <gmock/gmock.h>

#include <vector>

#include "kernels/cuda/device.cuh"
#include "pirogue/error.h"
#include "tests/cuda/doubles/simulator.h"

namespace pirogue::cuda {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Emulation : public ::testing::Test {
 protected:
  void SetUp() override {
    check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "cudaStreamCreate");
    check(cudaMalloc(reinterpret_cast<void**>(&numbers_), kBlock * sizeof(int)), "cudaMalloc");
  }
  void TearDown() override {
    cudaFree(numbers_);
    cudaStreamDestroy(stream_);
  }

  // The misuses of one launch.
  std::vector<std::string> run(void (*kernel)(int*), const Grid& grid, int* numbers = nullptr) {
    try {
      launch(kernel, grid, stream_, numbers != nullptr ? numbers : numbers_);
      check(cudaStreamSynchronize(stream_), "cudaStreamSynchronize");
    } catch (const Error&) {
      return simulated::take_misuses();
    }
    return {};
  }

  cudaStream_t stream_ = nullptr;
  int* numbers_ = nullptr;
};

void add_up(int* out) { out[threadIdx.x] = reduce_threads(static_cast<int>(threadIdx.x), Plus(), 128); }

TEST_F(Emulation, RunsBarriersAndShuffles) {
  EXPECT_THAT(run(add_up, {1}), ElementsAre());
  EXPECT_EQ(numbers_[5], 127 * 128 / 2);
  EXPECT_EQ(numbers_[200], (128 + 255) * 128 / 2);
}

TEST_F(Emulation, ShowsAMissingBarrierInEitherDirection) {
  const auto read_neighbour = [](int* out) {
    auto* shared = static_cast<int*>(dynamic_shared_memory());
    shared[threadIdx.x] = 1;
    if (threadIdx.x == 40) out[0] = shared[0] + shared[63] * 2;
  };
  std::vector<int> seen;
  for (int i = 0; i < 2; ++i) {
    run(read_neighbour, {1, 64, 64 * sizeof(int)});
    seen.push_back(numbers_[0]);
  }
  EXPECT_THAT(seen, ::testing::UnorderedElementsAre(1 - 2, -1 + 2));
}

TEST_F(Emulation, RefusesABarrierThatSomeThreadsMiss) {
  const auto kernel = [](int*) {
    if (threadIdx.x < 40) __syncthreads();
  };
  EXPECT_THAT(run(kernel, {1}), ElementsAre(HasSubstr("ended while others wait")));
}

TEST_F(Emulation, RefusesDivergentBarriers) {
  const auto kernel = [](int*) {
    if (threadIdx.x < 32) {
      __syncthreads();
    } else {
      __syncthreads();
    }
  };
  EXPECT_THAT(run(kernel, {1}), ElementsAre(HasSubstr("different barriers")));
}

TEST_F(Emulation, RefusesAShuffleWithALaneThatHasEnded) {
  const auto kernel = [](int* out) {
    if (threadIdx.x != 7) out[0] = exchange_lanes(1, 1);
  };
  EXPECT_THAT(run(kernel, {1}), ElementsAre(HasSubstr("a lane that has ended")));
}

TEST_F(Emulation, RefusesBadLaunches) {
  std::vector<int> on_host(kBlock);
  EXPECT_THAT(run(add_up, {1}, on_host.data()), ElementsAre(HasSubstr("host memory")));
  EXPECT_THAT(run(add_up, {1, 2048}), ElementsAre(HasSubstr("too many threads")));
  EXPECT_THAT(run(add_up, {1, kBlock, 0, 65536}), ElementsAre(HasSubstr("too many blocks")));
  EXPECT_THROW(launch(add_up, {1, kBlock, 100 << 10}, stream_, numbers_), Error);
}

using EmulationDeathTest = Emulation;

TEST_F(EmulationDeathTest, StopsAtAStrayOrMisalignedAccess) {
  EXPECT_DEATH(run([](int* out) { out[threadIdx.x + 1] = 0; }, {1}), "heap-buffer-overflow");
  EXPECT_DEATH(run([](int* out) { store_packet(out + 1, Packet<int, 4>{}); }, {1}), "misaligned");
}

}  // namespace
}  // namespace pirogue::cuda
