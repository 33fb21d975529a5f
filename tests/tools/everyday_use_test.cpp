// Sizes and names as people type them, and the places where they run the tools.

#include "tests/tools/tool_test.h"

namespace pirogue {
namespace {

using testing::HasSubstr;

class EverydayUse : public ToolTest {
 protected:
  EverydayUse() {
    scratch_.write(
        "m.pir",
        R"(program { %x = data() {name = "x"} : f32[?, ?, ?] %y = matmul(%x, %x) fetch(%y) {name = "y"} })");
  }
};

TEST_F(EverydayUse, TakesSizesInAnyUsualSpelling) {
  for (const std::string sizes : {"2X3X3", "2,3,3", "[2, 3, 3]", "(2, 3, 3)", "2*3*3", "2\u00D73\u00D73"})
    EXPECT_THAT(output_of("pir-run m.pir --input 'x=random:" + sizes + "'"), HasSubstr("f32[2, 3, 3]"));
  expect_refusal("pir-run m.pir --input random:2,3x3", "'2,3x3' is not a list of whole numbers");
}

TEST_F(EverydayUse, TakesTheNamesThatOtherSoftwareUses) {
  // On a CPU, a precision shows in the weights.
  scratch_.write("w.pir", R"(program {
    %x = data() {name = "x"} : f32[1, 3, 3]
    %w = parameter() {name = "w"} : f32[3, 3]
    %y = matmul(%x, %w)
    fetch(%y) {name = "y"} })");
  const auto first_line = [&](const std::string& options) {
    const std::string text = output_of("pir-run w.pir --params random --input random:1x3x3 " + options);
    return text.substr(0, text.find('\n'));
  };
  EXPECT_NE(first_line("--precision f16"), first_line(""));
  EXPECT_EQ(first_line("--precision fp16"), first_line("--precision f16"));
  EXPECT_EQ(first_line("--precision BFloat16 --device CPU"), first_line("--precision bf16"));
}

TEST_F(EverydayUse, AnAxisMayHaveAHyphenInItsName) {
  output_of(
      "pir-opt m.pir --mesh data-parallel=2 --shard 'x=[data-parallel,_,_]' --passes none -o named.pir");
  EXPECT_THAT(scratch_.read("named.pir"), HasSubstr("@m[data-parallel, _, _]"));
  EXPECT_THAT(output_of("pir-run named.pir --input random:2x3x3 --check"), HasSubstr("passed"));
}

// The variables are those that Slurm gives a task of a larger step.
TEST_F(EverydayUse, AProcessUnderALauncherCanRunOnItsOwn) {
  const std::string launched = "SLURM_STEP_NUM_TASKS=4 PMIX_RANK=2 ";
  const std::string line = "pir-run m.pir --input random:2x3x3 --mesh p=2 ";
  for (const std::string& script : {launched + line + "--no-mpi", launched + "PIROGUE_NO_MPI=1 " + line}) {
    const Outcome outcome = run_script(script);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(outcome.out, HasSubstr("f32[2, 3, 3]"));
  }
  EXPECT_EQ(run_script(launched + line + "--no-mpi --bogus").status, 2);
}

}  // namespace
}  // namespace pirogue
