// Ranks that die, stop and stall under mpirun.

#include <gmock/gmock.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdio>
#include <thread>

#include "ir/support/error.h"
#include "pirogue/files.h"
#include "tests/mpi/launch.h"

namespace pirogue {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

constexpr int kRanks = 3;

// It never ends if `go` is true.
constexpr std::string_view kLoop = R"(mesh @m = [p = 3]
program {
  %go = data() {name = "go"} : bool[]
  %x = full() {shape = [6], value = 1} : f32[6] @m[p]
  %y = while(%go, %x) do (%v : f32[6] @m[p]) {
    %whole = reshard(%v) : f32[6] @m[_]
    %sorted, %order = argsort(%whole)
    %next = add(%v, %sorted) : f32[6] @m[p]
    yield(%go, %next)
  }
  fetch(%y) {name = "y"}
})";

// The fields of /proc/PID/stat after the name; none if there is no such process.
std::vector<std::string> status_of(pid_t process) {
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", process)), line);
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  return {std::istream_iterator<std::string>(fields), {}};
}

int64_t ticks_of(pid_t process) {
  const std::vector<std::string> status = status_of(process);
  return status.empty() ? 0 : std::stoll(status[11]) + std::stoll(status[12]);
}

// Each rank notes its process id, and reads its input from a pipe, which shows when it has joined the job.
class Failure : public Launch {
 protected:
  Failure() { scratch_.write("loop.pir", kLoop); }

  pid_t launch(int timeout_seconds) {
    scratch_.write(
        "rank.sh",
        fmt::format("echo $$ >pid.$OMPI_COMM_WORLD_RANK\n"
                    "exec pir-run loop.pir --input go.$OMPI_COMM_WORLD_RANK --output out --timeout {}\n",
                    timeout_seconds));
    for (int rank = 0; rank < kRanks; ++rank) {
      mkfifo(pipe_of(rank).c_str(), 0600);
      open_pipes_.emplace_back(std::fopen(pipe_of(rank).c_str(), "r+e"),
                               [](FILE* file) { std::fclose(file); });
    }
    return start(fmt::format("mpirun -n {} sh rank.sh", kRanks));
  }

  // Returns once the rank has read it.
  void feed(int rank, bool go) {
    write_npy(Tensor::of<bool>({}, {go}), pipe_of(rank));
    EXPECT_TRUE(eventually([&] {
      int unread = 0;
      return ioctl(fileno(open_pipes_[rank].get()), FIONREAD, &unread) == 0 && unread == 0;
    }));
    open_pipes_[rank].reset();
  }

  pid_t process_of(int rank) const { return std::stoi(scratch_.read(fmt::format("pid.{}", rank))); }

  // Returns once all ranks are in the loop: nothing else takes them so long.
  pid_t launch_endless(int timeout_seconds) {
    constexpr int kTicks = 10;
    const pid_t launcher = launch(timeout_seconds);
    for (int rank = 0; rank < kRanks; ++rank) feed(rank, true);
    std::vector<int64_t> before;
    for (int rank = 0; rank < kRanks; ++rank) before.push_back(ticks_of(process_of(rank)));
    for (int rank = 0; rank < kRanks; ++rank)
      EXPECT_TRUE(eventually([&] { return ticks_of(process_of(rank)) > before[rank] + kTicks; }));
    return launcher;
  }

  void expect_nothing_left() const {
    EXPECT_FALSE(std::filesystem::exists(scratch_.path("out")));
    for (int rank = 0; rank < kRanks; ++rank) {
      const auto is_gone = [&] {
        const std::vector<std::string> status = status_of(process_of(rank));
        return status.empty() || status[0] == "Z";
      };
      EXPECT_TRUE(eventually(is_gone)) << "rank " << rank;
    }
  }

 private:
  std::string pipe_of(int rank) const { return scratch_.path(fmt::format("go.{}", rank)); }

  // A rank waits only for a pipe that has a writer.
  std::vector<std::shared_ptr<FILE>> open_pipes_;
};

TEST_F(Failure, AKilledRankIsNamedLongBeforeTheTimeOut) {
  launch_endless(600);
  kill(process_of(1), SIGKILL);
  EXPECT_THAT(message_of(finish(), 128 + SIGKILL), StartsWith("loop.pir:6: all_gather: rank 1 did not come"));
  expect_nothing_left();
}

TEST_F(Failure, AKilledRankIsNamedWhereNoneWaitsForIt) {
  scratch_.write("loop.pir", R"(mesh @m = [p = 3]
    program {
      %go = data() {name = "go"} : bool[]
      %y = while(%go, %go) do (%v : bool[]) {
        yield(%go, %v)
      }
      fetch(%y) {name = "y"}
    })");
  launch_endless(600);
  kill(process_of(1), SIGKILL);
  EXPECT_THAT(message_of(finish(), 128 + SIGKILL), StartsWith("running the program: rank 1 did not come"));
  expect_nothing_left();
}

TEST_F(Failure, AStoppedRankIsNamedAndEnded) {
  launch_endless(3);
  kill(process_of(0), SIGSTOP);
  EXPECT_EQ(message_of(finish(), 1), "loop.pir:6: all_gather: rank 0 did not come within 3 s");
  expect_nothing_left();
}

// Three stages in a ring, whose sends run beside their work.
constexpr std::string_view kStoppingStages =
    R"(mesh @a = [] ranks [0] mesh @b = [] ranks [1] mesh @c = [] ranks [2]
program {
  %go = data() {name = "go"} : bool[]
  %x = full() {shape = [6, 6], value = 0} : f32[6, 6] @a[_, _]
  %y = while(%go, %x) do (%v : f32[6, 6] @a[_, _]) {
    %first = matmul(%v, %v) : @b[_, _]
    %second = matmul(%first, %first) : @c[_, _]
    %third = matmul(%second, %second) : @a[_, _]
    yield(%go, %third)
  }
  fetch(%y) {name = "y"}
})";

TEST_F(Failure, AStageThatStopsIsNamed) {
  scratch_.write("loop.pir", kStoppingStages);
  launch_endless(3);
  kill(process_of(1), SIGSTOP);
  EXPECT_THAT(message_of(finish(), 1), HasSubstr("broadcast: rank 1 did not come within 3 s"));
  expect_nothing_left();
}

TEST_F(Failure, ARankThatStallsWhileLoadingIsNamed) {
  launch(3);
  feed(0, false);
  feed(1, false);
  EXPECT_EQ(message_of(finish(), 1), "comparing programs: rank 2 did not come within 3 s");
  expect_nothing_left();
}

TEST_F(Failure, CtrlCEndsAllRanks) {
  kill(launch_endless(600), SIGINT);
  const Outcome outcome = finish();
  EXPECT_NE(outcome.status, 0);
  EXPECT_EQ(outcome.out, "");
  expect_nothing_left();
}

TEST_F(Failure, ARankThatIsAskedToEndTakesTheOthersWithIt) {
  launch_endless(600);
  kill(process_of(2), SIGTERM);
  EXPECT_EQ(message_of(finish(), 1), "loop.pir:6: all_gather: the job was ended: rank 2 got SIGTERM");
  expect_nothing_left();
}

// As it does during --check. Here it writes to a pipe that nobody reads yet.
TEST_F(Failure, IsNotThatRankZeroWorksAloneForLongerThanTheTimeOut) {
  std::filesystem::create_directory(scratch_.path("out"));
  mkfifo(scratch_.path("out/y.npy").c_str(), 0600);
  launch(3);
  for (int rank = 0; rank < kRanks; ++rank) feed(rank, false);
  std::this_thread::sleep_for(std::chrono::seconds(5));
  ASSERT_EQ(scratch_.read("stderr"), "");
  EXPECT_THAT(scratch_.read("out/y.npy"), HasSubstr("NUMPY"));
  EXPECT_EQ(finish().status, 0);
}

// The second output is a pipe that nobody reads, so the signal comes when the first is written but not in
// place.
TEST_F(Launch, CtrlCWhileWritingLeavesNoFile) {
  scratch_.write("two.pir", R"(program {
      %x = data() {name = "x"} : f32[2]
      fetch(%x) {name = "a"}
      fetch(%x) {name = "b"}
    })");
  std::filesystem::create_directory(scratch_.path("out"));
  mkfifo(scratch_.path("out/b.npy").c_str(), 0600);
  const auto files = [&] {
    return std::distance(std::filesystem::directory_iterator(scratch_.path("out")), {});
  };
  const pid_t tool = start("pir-run two.pir --input random --output out");
  ASSERT_TRUE(eventually([&] { return files() == 2 && status_of(tool).at(0) == "S"; }));
  kill(tool, SIGINT);
  EXPECT_EQ(finish().status, 128 + SIGINT);
  EXPECT_EQ(files(), 1);
}

// Rank 1's product would take hours.
TEST_F(Launch, AThreadRankThatStallsInAKernelEndsTheRun) {
  scratch_.write("slow.pir", R"(mesh @a = [p = 1] ranks [0]
    mesh @b = [p = 1] ranks [1]
    program {
      %x = data() {name = "x"} : f32[1, 1, 2048, 2048] @b[_, _, _, _]
      %k = data() {name = "k"} : f32[1, 1, 1024, 1024] @b[_, _, _, _]
      %y = conv2d(%x, %k) : @b[_, _, _, _]
      %z = reshard(%y) : @a[_, _, _, _]
      fetch(%z) {name = "z"}
    })");
  EXPECT_EQ(
      message_of(run("pir-run slow.pir --input x=random --input k=random --reference-kernels --timeout 0.5"),
                 1),
      "slow.pir:7: broadcast: rank 1 did not come within 0.5 s");
}

}  // namespace
}  // namespace pirogue
