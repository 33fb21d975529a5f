// Two copies of this program run these together, with PIROGUE_TEST_RANK set to 0 and 1, and the same empty
// PIROGUE_TEST_FOLDER. On one GPU they use NCCL only if they also differ in NCCL_HOSTID.

#include <cstdlib>

#include "tests/cuda/device/file_processes.h"

namespace pirogue::testing {
namespace {

class TwoProcesses : public ::testing::Test {
 protected:
  void SetUp() override {
    const char* rank = std::getenv("PIROGUE_TEST_RANK");
    const char* folder = std::getenv("PIROGUE_TEST_FOLDER");
    if (rank == nullptr || folder == nullptr)
      GTEST_SKIP() << "it needs PIROGUE_TEST_RANK and PIROGUE_TEST_FOLDER";
    const char* test = ::testing::UnitTest::GetInstance()->current_test_info()->name();
    folder_ = std::filesystem::path(folder) / test;
    processes_ = make_file_processes(folder_, std::stoi(rank), 2);
  }

  // NCCL's first start in a process loads its kernels, which may take longer than the time-out.
  void expect_recovery(Stop stop) {
    constexpr double kTimeoutSeconds = 15;  // a restart must fit in it too, on a GPU that other tests share
    expect_own_rank_as_on_cpu(split_mlp(2), mlp_inputs(2), processes_);
    expect_recovery_from(stop, folder_, processes_->rank(), kTimeoutSeconds);
  }

  std::filesystem::path folder_;
  std::shared_ptr<ProcessGroup> processes_;
};

TEST_F(TwoProcesses, MakeEveryKindOfMove) {
  const Program program = every_kind_of_move(2);
  expect_own_rank_as_on_cpu(program, random_inputs(program), processes_);
}

TEST_F(TwoProcesses, RunASplitPerceptron) {
  expect_own_rank_as_on_cpu(split_mlp(2), mlp_inputs(2), processes_);
}

TEST_F(TwoProcesses, RecoverFromAPeerThatStopsBeforeAGraph) { expect_recovery(Stop::BeforeAGraph); }
TEST_F(TwoProcesses, RecoverFromAPeerThatStopsBeforeTheFirstCall) {
  expect_recovery(Stop::BeforeTheFirstCall);
}
TEST_F(TwoProcesses, RecoverFromAPeerThatStopsBeforeTheStart) { expect_recovery(Stop::BeforeTheStart); }

}  // namespace
}  // namespace pirogue::testing
