// Ranks that are processes, with a thread standing in for each.

#include <gmock/gmock.h>

#include <thread>

#include "pirogue/device_tensor.h"
#include "pirogue/job.h"
#include "tests/cuda/device/file_processes.h"
#include "tests/cuda/doubles/nccl_double.h"
#include "tests/support/errors.h"
#include "tests/support/scratch.h"

namespace pirogue::testing {
namespace {

using Group = std::shared_ptr<ProcessGroup>;

void as_processes(int size, const std::function<void(const Group&)>& process) {
  const Scratch scratch;
  std::vector<std::jthread> threads;
  for (int rank = 0; rank < size; ++rank)
    threads.emplace_back(
        [&, rank] { EXPECT_NO_THROW(process(make_file_processes(scratch.path("job"), rank, size))); });
}

TEST(Processes, UseNcclWhenEachHasItsOwnGpu) {
  for (const int size : {2, 3}) {
    use_gpus(size);
    const int64_t starts = simulated::nccl_calls("ncclCommInitRankConfig");
    const Program program = every_kind_of_move(size);
    as_processes(
        size, [&](const Group& group) { expect_own_rank_as_on_cpu(program, random_inputs(program), group); });
    EXPECT_EQ(simulated::nccl_calls("ncclCommInitRankConfig") - starts, size);
    as_processes(size, [&](const Group& group) {
      expect_own_rank_as_on_cpu(split_mlp(size), mlp_inputs(size), group);
    });
  }
}

TEST(Processes, ThatShareAGpuExchangeThroughTheHost) {
  use_gpus(2);
  const int64_t starts = simulated::nccl_calls("ncclCommInitRankConfig");
  const Program program = every_kind_of_move(3);
  as_processes(
      3, [&](const Group& group) { expect_own_rank_as_on_cpu(program, random_inputs(program), group); });
  as_processes(3, [&](const Group& group) { expect_own_rank_as_on_cpu(split_mlp(3), mlp_inputs(3), group); });
  EXPECT_EQ(simulated::nccl_calls("ncclCommInitRankConfig"), starts);
}

TEST(Processes, AreReleasedFromAGraphByAPeerThatFails) {
  use_gpus(2);
  as_processes(2, [](const Group& group) {
    Random random(1);
    const Inputs inputs = mlp_inputs(2)(random);
    // Rank 1 gives up soon, and rank 0 would wait for ever.
    OwnRank rank(split_mlp(2), group, inputs, group->rank() == 0 ? 0 : 2);
    for (int run = 0; run < kRunsToReplay; ++run) rank.run(inputs);
    std::optional<simulated::ScopedNetwork> network;
    group->share("", "stalling the network");
    if (group->rank() == 0) {
      network.emplace(simulated::Network::Stalled);
      EXPECT_THROW(rank.run(inputs), PeerFailed);
    } else {
      EXPECT_THAT(error_from([&] { rank.run(inputs); }),
                  ::testing::HasSubstr("mlp.pir:9: all_reduce: rank 1 timed out"));
    }
  });
}

TEST(Processes, CaptureNcclsCalls) {
  use_gpus(2);
  const int64_t before = simulated::nccl_calls("captured");
  as_processes(2, [](const Group& group) { expect_own_rank_as_on_cpu(split_mlp(2), mlp_inputs(2), group); });
  EXPECT_EQ(simulated::nccl_calls("captured") - before, 2);
}

TEST(Processes, TimeOutAndStartAfreshWhenAPeerStops) {
  use_gpus(2);
  const int64_t before = simulated::nccl_communicators();
  for (const Stop stop : {Stop::BeforeTheStart, Stop::BeforeTheFirstCall, Stop::BeforeAGraph}) {
    const Scratch scratch;
    const auto process = [&](int rank) {
      EXPECT_NO_THROW(expect_recovery_from(stop, scratch.path("job"), rank, 2));
    };
    const std::jthread second(process, 1);
    process(0);
  }
  EXPECT_EQ(simulated::nccl_communicators(), before);
}

// NCCL's double does not reach other processes, so these share a simulated GPU.
TEST(UnderMpirun, AJobRunsOnCuda) {
  const std::optional<Job> job = Job::launched();
  if (!job) GTEST_SKIP() << "it runs under mpirun, as Mpi.EmulatedCuda";
  const Program program = split_mlp(job->size());
  Session cpu(job->compile(program, kOnReference));
  Session gpu(job->compile(program, kOnCuda));
  Random random(1);
  for (const int64_t rows : {2, 2, 9, 2}) {
    const Inputs inputs = {{"x", random_tensor(random, {DType::F32, {rows, 8}}, -1, 1)}};
    expect_close(gpu.run(inputs)[0], cpu.run(inputs)[0]);
    EXPECT_EQ(gpu.bytes_received(), cpu.bytes_received());
    const DeviceTensor x(std::get<Tensor>(inputs.at("x")));
    expect_close(run_on_device(gpu, {{"x", x}})[0].to_host(), cpu.run(inputs)[0]);
  }
}

}  // namespace
}  // namespace pirogue::testing
