// A command that fails says so once, and leaves the old files as they were.

#include "tests/tools/tool_test.h"

namespace pirogue {
namespace {

using testing::HasSubstr;

class FailedCommand : public ToolTest {
 protected:
  FailedCommand() {
    scratch_.write("m.pir", R"(program {
      %x = data() {name = "x"} : f32[?, 8]
      %total = sum(%x)
      fetch(%total) {name = "small"}
      fetch(%x) {name = "large"}
    })");
    scratch_.write("old", "old");
  }

  void expect_failure(const std::string& script, int status, const std::string& message) const {
    const Outcome outcome = run_script(script);
    EXPECT_EQ(outcome.status, status) << script;
    EXPECT_THAT(outcome.err, HasSubstr(message));
    EXPECT_EQ(std::count(outcome.err.begin(), outcome.err.end(), '\n'), 1) << outcome.err;
    EXPECT_EQ(outcome.out, "");
    EXPECT_EQ(scratch_.read("old"), "old") << script;
    EXPECT_EQ(run_script("find . -name '*.tmp'").out, "");
  }
};

TEST_F(FailedCommand, KeepsTheOldTraceAndMakesNoOutputFolder) {
  const std::string line = "pir-run m.pir --input random:2x8 ";
  expect_failure(line + "--trace old --output m.pir", 2, "cannot make the output folder");
  expect_failure(line + "--trace absent/t.json --output new/out", 2, "absent/t.json");
  expect_failure(line + "--trace new/small.npy --output new", 2, "two results would be written");
  EXPECT_FALSE(std::filesystem::exists(scratch_.path("new")));
}

TEST_F(FailedCommand, KeepsTheOldPlan) {
  const std::string line = "pir-opt m.pir --input random:2x8 --auto --ranks 2 --save-plan old ";
  expect_failure(line + "--params absent.safetensors", 2, "absent.safetensors");
  expect_failure(line + "--explain nothing", 2, "there is no value 'nothing'");
  expect_failure(line + "-o absent/m.pirb", 2, "absent/m.pirb");
}

TEST_F(FailedCommand, KeepsTheOldProgramsOfAllRanks) {
  scratch_.write("r0.pirb", "first");
  std::filesystem::create_directory(scratch_.path("r1.pirb"));
  expect_failure("pir-opt m.pir --input random:2x8 --mesh p=2 -o 'r{rank}.pirb'", 2, "r1.pirb");
  EXPECT_EQ(scratch_.read("r0.pirb"), "first");
}

TEST_F(FailedCommand, KeepsTheOldOutputsWhenOneDoesNotFit) {
  scratch_.write("small.npy", "first");
  expect_failure("ulimit -f 8; pir-run m.pir --input random:4096x8 --output . --json", 1,
                 "large.npy: cannot write it: File too large");
  EXPECT_EQ(scratch_.read("small.npy"), "first");
}

TEST_F(FailedCommand, ReportsAFullOrClosedStandardOutput) {
  for (const std::string line : {"pir-run m.pir --input random:2x8", "pir-opt m.pir", "pir-run --help"})
    expect_failure(line + " >/dev/full", 1, "cannot write to standard output: No space left on device");
  // The pipe has lost its reader before the tool starts.
  expect_failure("mkfifo pipe; exec 3<>pipe 4>pipe 3<&-; pir-opt m.pir >&4", 1,
                 "cannot write to standard output: Broken pipe");
  EXPECT_EQ(run_script("pir-opt absent.pir 2>/dev/full").status, 2);
}

TEST_F(FailedCommand, RefusesRandomDataThatNoMemoryHolds) {
  expect_failure("pir-run m.pir --input random:10000000000000x8", 1, "out of memory: --input random needs ");
  scratch_.write("w.pir", R"(program {
    %w = parameter() {name = "w"} : f32[10000000, 10000000]
    fetch(%w) {name = "w"} })");
  expect_failure("pir-run w.pir --params random", 1, "out of memory: making up the weights needs ");
}

TEST_F(FailedCommand, ReportsALackOfMemoryOrOfThreads) {
  if (PIROGUE_SANITIZED) GTEST_SKIP() << "a sanitizer does not start under a limit on the address space";
  const std::string line = "ulimit -v 400000; pir-run m.pir ";
  expect_failure(line + "--input random:16000000x8", 1, "out of memory");
  expect_failure("ulimit -s 8192; " + line + "--input random:2x8 --mesh p=200", 1, "cannot start");
}

}  // namespace
}  // namespace pirogue
