// Files that a release has written must work in every later one. tests/samples/README.md describes them.

#include <gmock/gmock.h>

#include "interpreter/compile/cluster_reader.h"
#include "ir/host_tensor.h"
#include "ir/module.h"
#include "passes/auto/cluster_file.h"
#include "pirogue/files.h"
#include "pirogue/program.h"
#include "tests/tools/tool_test.h"

namespace pirogue {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

class Version1 : public ToolTest {
 protected:
  Version1() {
    std::filesystem::copy(PIROGUE_SOURCE_DIR "/tests/samples", scratch_.folder());
    write_npy(Tensor::of<float>({3, 4}, {1, 0, 0, 0, 0, 1, 0, -1, 1, 1, 1, 1}), scratch_.path("x.npy"));
  }

  // w counts from 1 to 12, so the rows of x w are (1, 2, 3), (-6, -6, -6) and (22, 26, 30). b is (-2, 7,
  // 0.5).
  void expect_the_outputs(const std::string& arguments) const {
    SCOPED_TRACE(arguments);
    std::filesystem::remove_all(scratch_.path("out"));
    output_of("pir-run " + arguments + " --input x.npy --output out");
    EXPECT_THAT(to_doubles(read_npy(scratch_.path("out/y.npy"))), ElementsAre(0, 18, 7, 0, 2, 0, 40, 66, 61));
    EXPECT_THAT(to_doubles(read_npy(scratch_.path("out/sums.npy"))), ElementsAre(25, 2, 167));
  }
};

TEST_F(Version1, ProgramsRun) {
  expect_the_outputs("version1.model.pir");
  expect_the_outputs("version1.model.pirb");
  expect_the_outputs("'version1.rank{rank}.pirb'");
  expect_the_outputs("'version1.rank{rank}.pir' --params version1.model.safetensors");
}

TEST_F(Version1, ABinaryProgramTellsAnnotationsFromCompletedShardings) {
  const Program program = Program::load(scratch_.path("version1.model.pirb"));
  const auto value = [&](const char* name) {
    return program.module().value(program.module().find_value(name));
  };
  EXPECT_EQ(to_string(*value("w").sharding), "@m[tp, _]");
  EXPECT_FALSE(value("w").derived);
  EXPECT_TRUE(value("h").derived);
}

// w started as (1, 2), and the first row (2, 4) has made it (0, 0) and the velocity (2, 4). The second row
// makes the velocity (2, 2) and w (-1, -1).
TEST_F(Version1, ACheckpointResumes) {
  write_npy(Tensor::of<float>({2, 2}, {2, 4, 1, 0}), scratch_.path("x.npy"));
  EXPECT_THAT(
      output_of("pir-run checkpoint1.pir --params random --input x.npy --minimize loss --batch 1 --steps 2 "
                "--optimizer momentum:lr=0.5,momentum=0.5 --load-state checkpoint1.state.safetensors"),
      HasSubstr("loss = [0, -6]"));
}

TEST_F(Version1, APlanAnnotatesItsProgram) {
  expect_the_outputs("version1.model.pir --plan version1.plan");
  EXPECT_THAT(
      output_of("pir-opt version1.model.pir --plan version1.plan --passes none"),
      AllOf(HasSubstr("mesh @m = [dp = 2, tp = 2]"), HasSubstr("\"x\"} : f32[3, 4] @m[_, (dp, tp)]")));
  expect_the_outputs("version1.model.pir --plan version1.written.plan");
  EXPECT_THAT(
      output_of("pir-opt version1.model.pir --plan version1.written.plan --passes none"),
      AllOf(HasSubstr("mesh @n = [tp = 2] ranks [3, 1]"), HasSubstr("\"fc.w\"} : f32[4, 3] @m[tp, _]"),
            HasSubstr("\"fc.b\"} : f32[3] @m[dp]"), HasSubstr("f32[3, 3] @m[dp, _] partial(sum: tp)"),
            HasSubstr("reshard(%r) : f32[3, 3] @n[_, tp]")));
}

TEST_F(Version1, AClusterFileGivesEveryFigure) {
  const Cluster cluster = read_cluster(scratch_.path("version1.cluster"));
  const auto is = [](double figure) { return testing::DoubleEq(figure); };
  const auto is_link = [&](double bandwidth, double latency) {
    return testing::FieldsAre(is(bandwidth), is(latency));
  };
  EXPECT_THAT(cluster,
              testing::FieldsAre(is(1.5e3), is(2e12), is(4e-9), is(25e9), 80e9, is_link(450e9, 2e-9), 8,
                                 is_link(50e9, 1e-3),
                                 ElementsAre(testing::FieldsAre("tp", is_link(1e12, 3e-9), testing::_))));
}

TEST_F(Version1, ANewerTextIsRefusedWithBothNumbers) {
  scratch_.write("new", "// Made later.\nversion 2 \"unheard of");
  for (const char* line :
       {"pir-opt new", "pir-opt version1.model.pir --plan new", "pir-opt version1.model.pir --cluster new"})
    expect_refusal(line, "new:2:9: the file has format version 2, but this Pirogue reads up to version 1");
}

}  // namespace
}  // namespace pirogue
