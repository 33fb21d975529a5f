// --auto and the options that go with it, run as a user runs them.

#include "tests/tools/tool_test.h"

namespace pirogue {
namespace {

using testing::HasSubstr;

class AutoOption : public ToolTest {
 protected:
  AutoOption() {
    scratch_.write("mlp.pir", R"(program {
      %x = data() {name = "x"} : f32[?, 256]
      %up = parameter() {name = "up"} : f32[256, 1024]
      %down = parameter() {name = "down"} : f32[1024, 256]
      %wide = matmul(%x, %up)
      %active = relu(%wide)
      %y = matmul(%active, %down)
      fetch(%y) {name = "y"}
    })");
  }
};

TEST_F(AutoOption, RunsThePlanThatItShows) {
  const Outcome outcome =
      run("pir-run mlp.pir --params random --input random:512x256 --ranks 2 --auto --check");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr("mesh @m = [p = 2]\n  x = [p, _]\n"));
  EXPECT_THAT(outcome.out, HasSubstr("on each of 2 ranks"));
  EXPECT_THAT(outcome.out, HasSubstr("passed"));
}

TEST_F(AutoOption, SavesAPlanThatStandsForAllItsOptions) {
  const std::string start = "pir-opt mlp.pir --input random:8x256 ";
  const std::string options = "--mesh a=2,b=2 --shard 'wide=[a,_]' --auto --memory-limit 1.2MB";
  EXPECT_EQ(output_of(start + options + " --save-plan p.plan"), "");
  EXPECT_EQ(output_of(start + "--plan p.plan"), output_of(start + options));
  scratch_.write("small.cluster", "memory = 1 kB");
  EXPECT_THAT(run(start + "--plan p.plan --cluster small.cluster").err, HasSubstr("which does not fit"));
}

// The weights take 2 MiB in f32, and half of that in f16.
TEST_F(AutoOption, PlansInThePrecisionOfTheRun) {
  const std::string line =
      "pir-run mlp.pir --params random --input random:1x256 --mesh p=2 --auto --memory-limit 600kB";
  expect_refusal(line, "no plan on 2 ranks fits in 600 kB");
  const Outcome outcome = run(line + " --precision f16 --check");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, testing::ContainsRegex("up += .*p"));
}

TEST_F(AutoOption, ReadsAClusterFileAsEditorsSaveIt) {
  const auto prediction_with = [&](const std::string& cluster) {
    scratch_.write("c", cluster);
    return run("pir-opt mlp.pir --input random:8x256 --mesh p=2 --shard 'down=[p,_]' --cluster c").err;
  };
  const std::string clean = prediction_with("flops = 1 GFLOP/s\nlink = 2 MB/s, 1 ms\nranks_per_host = 2\n");
  EXPECT_THAT(clean, HasSubstr("predicted"));
  EXPECT_EQ(
      prediction_with("\xEF\xBB\xBF"
                      "flops\t=\t1\tGFLOP/s,\r\n\r\n\tlink = 2 MB/s,\t1 ms, // fast\r\nranks_per_host = 2,"),
      clean);
}

TEST_F(AutoOption, CalibratesAFileThatItCanPlanWith) {
  output_of("pir-opt --calibrate --ranks 2 -o here.cluster");
  EXPECT_THAT(scratch_.read("here.cluster"), HasSubstr("FLOP/s"));
  EXPECT_THAT(output_of("pir-opt mlp.pir --input random:8x256 --ranks 2 --auto --cluster here.cluster"),
              HasSubstr("mesh @m = [p = 2]"));
}

TEST_F(AutoOption, RefusesBadOptions) {
  const std::string start = "pir-opt mlp.pir --input random:8x256 ";
  scratch_.write("bad.cluster", "\nflops = fast");
  expect_refusal("pir-opt mlp.pir --auto --ranks 2", "give them with --input x=random:");
  expect_refusal(start + "--ranks 2", "--ranks needs --auto");
  expect_refusal(start + "--mesh p=2 --memory-limit 1GB", "--memory-limit needs --auto");
  expect_refusal(start + "--mesh p=2 --save-plan p.plan", "--save-plan needs --auto");
  expect_refusal(start + "--auto --ranks 2 --mesh p=2", "give either it or --mesh");
  expect_refusal(start + "--auto --ranks 2 --memory-limit 80Q",
                 "--memory-limit: '80Q' is not a number with a unit");
  expect_refusal(start + "--auto --ranks 2 --memory-limit 1MB --save-plan p.plan",
                 "the least that the search can");
  expect_refusal(start + "--auto --ranks 2 --cluster bad.cluster", "bad.cluster:2:9: 'fast' is not a number");
  expect_refusal("pir-opt mlp.pir --calibrate", "--calibrate takes only --ranks and -o");
  expect_refusal("pir-opt --calibrate --ranks 1", "calibration takes from 2");
  EXPECT_EQ(scratch_.read("p.plan"), "");
}

}  // namespace
}  // namespace pirogue
