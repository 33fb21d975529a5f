// --help, --version, and what a slip in a command line or a file is answered with.

#include "tests/tools/tool_test.h"

namespace pirogue {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;

constexpr std::string_view kSoftmax = R"(mesh @m = [dp = 2, tp = 2]
program {
  %image = data() {name = "image"} : f32[4, 2] @m[dp, _]
  %scores = softmax(%image) {axis = 1}
  fetch(%scores) {name = "y"}
})";

class Usage : public ToolTest {
 protected:
  Usage() { scratch_.write("m.pir", kSoftmax); }

  void expect_suggestion(const std::string& line, const std::string& meant) const {
    expect_refusal(line, "; did you mean '" + meant + "'?");
  }
};

TEST_F(Usage, HelpHasExamples) {
  for (const std::string tool : {"pir-run", "pir-opt"})
    EXPECT_THAT(output_of(tool + " --help"),
                AllOf(HasSubstr("Examples:"), HasSubstr("    " + tool + " mlp.pir")));
}

TEST_F(Usage, VersionListsTheBackEndsAndStartsNoJob) {
  // As a launcher would set them. Joining that job would fail.
  const Outcome outcome = run_script("OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_RANK=1 pir-run --version");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.err, "");
  EXPECT_THAT(outcome.out, ContainsRegex("^Pirogue [0-9.]+\n  cpu   yes: .+, [0-9]+ threads?\n"
                                         "  cuda  (yes|no): .+\n  mpi   (yes|no): .+\n$"));
}

TEST_F(Usage, VersionSaysWhyAPlugInDoesNotLoad) {
  scratch_.write("libpirogue_cuda.so", "no library");
  const Outcome outcome = run_script("PIROGUE_PLUGIN_PATH=. pir-opt --version");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, HasSubstr("cuda  no: libpirogue_cuda.so does not load: "));
}

TEST_F(Usage, ASlipInTheCommandLineSuggestsTheNearestName) {
  const std::pair<std::string, std::string> cases[] = {
      {"pir-run m.pir --chek", "--check"},
      {"pir-run --mseh p=2 m.pir", "--mesh"},
      {"pir-run m.pir -bench 3", "--bench"},
      {"pir-run m.pir --tol=1", "--tolerance"},
      {"pir-run m.pir -o out", "--output"},
      {"pir-run m.pir check", "--check"},
      {"pir-run check m.pir", "--check"},
      {"pir-run help", "--help"},
      {"pir-opt calibrate", "--calibrate"},
      {"pir-run m.pir --device gpu:0", "cuda"},
      {"pir-run m.pir --device cpuu", "cpu"},
      {"pir-run m.pir --precision f166", "f16"},
      {"pir-opt m.pir --report htm", "html"},
      {"pir-opt m.pir --passes canonicalise", "canonicalize"},
      {"pir-opt m.pir --passes fold-constant", "fold-constants"},
      {"pir-run m.pir --input imgae=random", "image"},
      {"pir-run m.pir --input image=radnom:4x2", "random"},
      {"pir-run m.pir --params rand", "random"},
      {"pir-run m.pir --shard 'scroes=[dp,_]'", "scores"},
      {"pir-run m.pir --shard 'scores=[pd,_]'", "dp"},
      {"pir-run m.pir --shard 'scores=[TP,_]'", "tp"},
  };
  for (const auto& [line, meant] : cases) expect_suggestion(line, meant);
  expect_refusal("pir-run run m.pir", "unexpected argument 'run' before 'm.pir'");
  expect_refusal("pir-opt m.pir --check", "it is one of pir-run's");
  expect_refusal("pir-run m.pir --precision f8", "must be f32, tf32, f16 or bf16, not 'f8'");
  expect_refusal("pir-run m.pir --input image", "write it as image=FILE.npy");
}

TEST_F(Usage, ASlipInAFileSuggestsTheNearestName) {
  const std::pair<std::string, std::string> slips[] = {
      {"softmax(", "sotfmax("}, {"axis", "axes"}, {"dp, _", "dq, _"}, {"scores)", "score)"}};
  for (const auto& [right, wrong] : slips) {
    std::string text(kSoftmax);
    scratch_.write("bad.pir", text.replace(text.find(right), right.size(), wrong));
    expect_suggestion("pir-opt bad.pir", right.substr(0, right.find_first_of("(),")));
  }
  scratch_.write("name.plan", "images = [dp, _]");
  expect_suggestion("pir-opt m.pir --plan name.plan", "image");
  scratch_.write("axis.plan", "image = [ttp, _]");
  expect_suggestion("pir-opt m.pir --plan axis.plan", "tp");
  scratch_.write("axis.cluster", "link pt = 1 GB/s, 1 us");
  expect_suggestion("pir-opt m.pir --cluster axis.cluster", "tp");
}

TEST_F(Usage, NumbersHaveLimitsAndValuesAreNotEmpty) {
  const std::pair<std::string, std::string> cases[] = {
      {"--threads 0", "--threads must be a whole number from 1 to 4096, not '0'"},
      {"--threads 99999999999999999999", "--threads must be a whole number"},
      {"--bench 1e3", "--bench must be a whole number from 1 to 10000000"},
      {"--auto --ranks 1000000000", "--ranks must be a whole number from 1 to 65536"},
      {"--mesh p=1000000000", "a mesh may have 65536 ranks at most"},
      {"--mesh p=99999999999", "a mesh may have 65536 ranks at most"},
      {"--auto --ranks 65536", "a process can run 4096 ranks, not 65536"},
      {"--threads 1 --threads 2", "--threads is given twice"},
      {"--plan", "--plan needs a value: FILE"},
      {"--shard image=[dp, _]", "a sharding with spaces needs quotes"},
      {"--timeout nan", "--timeout must be 0 or more"},
      {"--input random:9999999999x9999999999", "is too large"},
      {"--output ''", "--output is empty"},
  };
  for (const auto& [options, message] : cases) expect_refusal("pir-run m.pir " + options, message);
}

}  // namespace
}  // namespace pirogue
