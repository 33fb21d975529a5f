// The doubles are of use only if they catch what a real GPU would punish.

#include <gmock/gmock.h>

#include <thread>

#include "interpreter/cuda/graphs.h"
#include "tests/cuda/doubles/simulator.h"

namespace pirogue::cuda {
namespace {

using simulated::take_misuses;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

auto one_misuse(const char* text) { return ElementsAre(HasSubstr(text)); }

class RuntimeDouble : public ::testing::Test {
 protected:
  void note(const Stream& stream, char name) {
    simulated::enqueue(stream.get(), "a note", [this, name] { order_ += name; });
  }
  void order_after(const Stream& earlier, const Stream& later) {
    cudaEventRecord(event_.get(), earlier.get());
    cudaStreamWaitEvent(later.get(), event_.get(), 0);
  }
  cudaError_t end_capture() {
    cudaGraph_t graph = nullptr;
    const cudaError_t status = cudaStreamEndCapture(a_.get(), &graph);
    cudaGraphDestroy(graph);
    return status;
  }

  const simulated::ScopedMachine machine_{{.devices = 2}};
  Stream a_ = make_stream();
  Stream b_ = make_stream();
  Event event_ = make_event();
  std::string order_;
};

TEST_F(RuntimeDouble, RunsWorkLateAndAgainstTheOrderOfIssue) {
  note(b_, 'b');
  note(a_, 'a');
  order_after(b_, a_);
  note(a_, 'c');
  note(b_, 'd');
  EXPECT_EQ(order_, "");
  cudaStreamSynchronize(a_.get());
  EXPECT_EQ(order_.back(), 'c');
  cudaStreamSynchronize(b_.get());
  EXPECT_EQ(order_, "abcd");
}

TEST_F(RuntimeDouble, ReadsPinnedMemoryLateAndPoisonsNewMemory) {
  const std::shared_ptr<std::byte> device = allocate_on_device(2, "a test");
  const std::shared_ptr<std::byte> pinned = allocate_pinned(1);
  *pinned = std::byte{1};
  cudaMemcpyAsync(device.get(), pinned.get(), 1, cudaMemcpyHostToDevice, a_.get());
  *pinned = std::byte{2};
  std::array<uint8_t, 2> seen{};
  cudaMemcpyAsync(seen.data(), device.get(), 2, cudaMemcpyDeviceToHost, a_.get());
  EXPECT_THAT(seen, ElementsAre(2, 0xFF));
}

TEST_F(RuntimeDouble, RejectsWrongPointersAndDevices) {
  const std::shared_ptr<std::byte> device = allocate_on_device(4, "a test");
  int host = 0;
  EXPECT_NE(cudaMemcpyAsync(&host, device.get(), 4, cudaMemcpyHostToDevice, a_.get()), cudaSuccess);
  EXPECT_THAT(take_misuses(), one_misuse("kind does not match"));
  cudaMemsetAsync(device.get(), 0, 5, a_.get());
  EXPECT_EQ(cudaStreamSynchronize(a_.get()), cudaErrorLaunchFailure);
  EXPECT_THAT(take_misuses(), one_misuse("past the end"));
  EXPECT_THROW(simulated::require_device(&host, 4, "it"), simulated::Misuse);
  const OnDevice other(1);
  EXPECT_THROW(simulated::require_device(device.get(), 4, "it"), simulated::Misuse);
  note(a_, 'a');
  EXPECT_THAT(take_misuses(), one_misuse("another device's"));
}

TEST_F(RuntimeDouble, RejectsWhatACaptureForbids) {
  void* memory = nullptr;
  cudaEventRecord(event_.get(), b_.get());
  const std::vector<std::pair<const char*, std::function<void()>>> misuses = {
      {"waits for work outside it", [&] { cudaStreamWaitEvent(a_.get(), event_.get(), 0); }},
      {"cudaStreamSynchronize", [&] { cudaStreamSynchronize(a_.get()); }},
      {"an allocation", [&] { cudaMalloc(&memory, 1); }},
      {"cudaDeviceSynchronize", [&] { std::jthread(cudaDeviceSynchronize).join(); }},
      {"unjoined", [&] {
         order_after(a_, b_);
         note(b_, 'b');
       }}};
  for (const auto& [message, misuse] : misuses) {
    cudaStreamBeginCapture(a_.get(), cudaStreamCaptureModeThreadLocal);
    misuse();
    EXPECT_NE(end_capture(), cudaSuccess) << message;
    EXPECT_THAT(take_misuses(), one_misuse(message));
  }
}

TEST_F(RuntimeDouble, ReplaysAGraphWithItsForksInAnyOrder) {
  const Owned<cudaGraphExec_t> graph = capture(a_.get(), [&] {
    note(a_, '(');
    order_after(a_, b_);
    note(b_, 'b');
    note(a_, 'a');
    order_after(b_, a_);
    note(a_, ')');
  });
  for (int launch = 0; launch < 2; ++launch) cudaGraphLaunch(graph.get(), a_.get());
  cudaStreamSynchronize(a_.get());
  EXPECT_EQ(order_, "(ab)(ab)");
}

class NcclDouble : public ::testing::Test {
 protected:
  struct Rank {
    ncclComm_t comm = nullptr;
    Stream stream;
    std::shared_ptr<std::byte> memory;
  };

  void SetUp() override {
    simulated::set_machine({.devices = 2});
    ncclUniqueId id;
    ncclGetUniqueId(&id);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    for (const int rank : {1, 0}) {
      cudaSetDevice(rank);
      ranks_[rank] = {nullptr, make_stream(), allocate_on_device(64, "a test")};
      ncclCommInitRankConfig(&ranks_[rank].comm, 2, id, rank, &config);
    }
    for (const int rank : {0, 1}) ASSERT_EQ(polled(rank), ncclSuccess);
  }
  void TearDown() override {
    for (const Rank& rank : ranks_) {
      if (rank.comm != nullptr) ncclCommAbort(rank.comm);
    }
  }

  // The state of the rank's last call, once it has had time to end.
  ncclResult_t polled(int rank) {
    ncclResult_t state = ncclInProgress;
    for (int poll = 0; poll < 3; ++poll) ncclCommGetAsyncError(ranks_[rank].comm, &state);
    return state;
  }
  ncclResult_t begin_all_reduce(int rank, size_t count, void* data = nullptr) {
    const Rank& mine = ranks_[rank];
    return ncclAllReduce(data != nullptr ? data : mine.memory.get(), mine.memory.get(), count, ncclInt32,
                         ncclSum, mine.comm, mine.stream.get());
  }
  void all_reduce(int rank, size_t count, void* data = nullptr) {
    begin_all_reduce(rank, count, data);
    polled(rank);
  }
  std::vector<std::string> misuses_after_waiting() {
    for (const int rank : {0, 1}) polled(rank);
    for (const Rank& rank : ranks_) cudaStreamSynchronize(rank.stream.get());
    return take_misuses();
  }
  // With an empty call, which leaves the memory as it is.
  void connect() {
    for (const int rank : {0, 1}) all_reduce(rank, 0);
    ASSERT_THAT(misuses_after_waiting(), ElementsAre());
  }

  std::array<Rank, 2> ranks_;
};

TEST_F(NcclDouble, KeepsAFirstCallInProgressUntilThePeerMakesIt) {
  EXPECT_EQ(begin_all_reduce(0, 1), ncclInProgress);
  EXPECT_EQ(polled(0), ncclInProgress);
  all_reduce(1, 1);
  EXPECT_EQ(polled(0), ncclSuccess);
  EXPECT_THAT(misuses_after_waiting(), ElementsAre());
}

TEST_F(NcclDouble, RejectsWhatFollowsACallInProgress) {
  connect();
  begin_all_reduce(0, 1);
  begin_all_reduce(0, 1);
  EXPECT_THAT(take_misuses(), one_misuse("before the communicator's last call has succeeded"));
  cudaEventRecord(make_event().get(), ranks_[0].stream.get());
  EXPECT_THAT(misuses_after_waiting(), one_misuse("a stream was used while a call on it was in progress"));
}

TEST_F(NcclDouble, RejectsABlockingCommunicator) {
  ncclUniqueId id;
  ncclGetUniqueId(&id);
  ncclComm_t comm = nullptr;
  ncclCommInitRankConfig(&comm, 1, id, 0, nullptr);
  EXPECT_THAT(take_misuses(), one_misuse("cannot be aborted safely"));
}

TEST_F(NcclDouble, WaitsForEveryRank) {
  connect();
  all_reduce(0, 1);
  EXPECT_EQ(cudaStreamQuery(ranks_[0].stream.get()), cudaErrorNotReady);
  all_reduce(1, 1);
  EXPECT_EQ(cudaStreamQuery(ranks_[0].stream.get()), cudaSuccess);
  EXPECT_EQ(*reinterpret_cast<int32_t*>(ranks_[0].memory.get()), -2);  // new memory holds -1
}

TEST_F(NcclDouble, RejectsRanksThatDisagree) {
  all_reduce(0, 1);
  all_reduce(1, 2);
  EXPECT_THAT(misuses_after_waiting(), one_misuse("differ in count"));

  const Rank& second = ranks_[1];
  all_reduce(0, 1);
  ncclAllGather(second.memory.get(), second.memory.get(), 1, ncclInt32, second.comm, second.stream.get());
  EXPECT_THAT(misuses_after_waiting(), one_misuse("order of calls"));

  ncclSend(ranks_[0].memory.get(), 1, ncclInt32, 1, ranks_[0].comm, ranks_[0].stream.get());
  ncclRecv(second.memory.get(), 2, ncclInt32, 0, second.comm, second.stream.get());
  EXPECT_THAT(misuses_after_waiting(), one_misuse("differ in count"));
}

TEST_F(NcclDouble, RejectsHostMemoryAndAnotherGpusStream) {
  connect();
  int host = 0;
  all_reduce(0, 1, &host);
  EXPECT_THAT(misuses_after_waiting(), one_misuse("not device memory"));
  ncclSend(ranks_[0].memory.get(), 1, ncclInt32, 1, ranks_[0].comm, ranks_[1].stream.get());
  EXPECT_THAT(misuses_after_waiting(), one_misuse("another device's"));
}

TEST_F(NcclDouble, RejectsAGraphOnOneSideAndAnAbortBeforeItsEnd) {
  connect();
  const Owned<cudaGraphExec_t> graph = capture(ranks_[0].stream.get(), [&] { all_reduce(0, 1); });
  cudaGraphLaunch(graph.get(), ranks_[0].stream.get());
  all_reduce(1, 1);
  EXPECT_THAT(misuses_after_waiting(), one_misuse("only some ranks replay it"));
  ncclCommAbort(std::exchange(ranks_[0].comm, nullptr));
  EXPECT_THAT(take_misuses(), one_misuse("would wait for ever for a graph"));
}

}  // namespace
}  // namespace pirogue::cuda
