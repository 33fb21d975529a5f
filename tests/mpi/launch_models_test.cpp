// Whole models under mpirun.

#include <gmock/gmock.h>

#include "ir/module.h"
#include "tests/examples/toy_gpt2.h"
#include "tests/mpi/launch.h"
#include "tests/support/page_of_text.h"
#include "tests/support/published.h"

namespace pirogue {
namespace {

using testing::HasSubstr;

class OnProcesses : public Launch, public testing::WithParamInterface<int> {
 protected:
  void expect_the_bits_of_threads(const std::string& arguments, const std::string& output) {
    EXPECT_THAT(output_of(fmt::format("mpirun -n {} pir-run {} --threads 1 --check --output processes",
                                      GetParam(), arguments)),
                HasSubstr("check     passed"));
    output_of(fmt::format("pir-run {} --threads 1 --output threads", arguments));
    EXPECT_FALSE(scratch_.read("threads/" + output).empty());
    EXPECT_TRUE(scratch_.read("processes/" + output) == scratch_.read("threads/" + output));
  }
};

INSTANTIATE_TEST_SUITE_P(, OnProcesses, testing::Values(2, 3, 4));

TEST_P(OnProcesses, Gpt2PassesTheCheckAndRunsFromItsSavedRanks) {
  gpt2::forward_program(gpt2::toy_checkpoint(), Mesh({{"tp", GetParam()}})).save(scratch_.path("gpt2.pirb"));
  expect_the_bits_of_threads("gpt2.pirb --input random:2x9", "logits.npy");

  output_of("pir-opt gpt2.pirb --input random:2x9 -o 'gpt2.{rank}.pirb'");
  output_of(fmt::format("mpirun -n {} pir-run 'gpt2.{{rank}}.pirb' --input random --threads 1 --output saved",
                        GetParam()));
  EXPECT_TRUE(scratch_.read("saved/logits.npy") == scratch_.read("threads/logits.npy"));
  // Of a layer's weights, only the norms and two biases are on every rank.
  const auto weight_bytes = [&](const std::string& file) {
    size_t bytes = 0;
    const Program program = Program::load(scratch_.path(file));
    for (const auto& entry : program.module().weights) bytes += entry.second.byte_size();
    return static_cast<double>(bytes);
  };
  EXPECT_LT(weight_bytes(fmt::format("gpt2.{}.pirb", GetParam() - 1)),
            weight_bytes("gpt2.pirb") * 1.1 / GetParam());
}

TEST_P(OnProcesses, TheTextDetectorPassesTheCheck) {
  const std::string folder = published_model("ppocr_v3_det");
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << "there is no " << folder;
  write_npy(page_of_text(160), scratch_.path("page.npy"));
  expect_the_bits_of_threads(
      fmt::format("'{}' --input page.npy --mesh h={} --shard 'x=[_,_,h,_]'", folder, GetParam()),
      "sigmoid_0.tmp_0.npy");
}

TEST_F(Launch, Gpt2RunsOnTwoHosts) {
  gpt2::forward_program(gpt2::toy_checkpoint(), Mesh::parse("tp=4")).save(scratch_.path("gpt2.pirb"));
  const Outcome outcome =
      run("'" PIROGUE_SOURCE_DIR "/tests/mpi/two-hosts' 4 pir-run gpt2.pirb --input random:2x9 --check");
  if (outcome.status == 77) GTEST_SKIP() << outcome.err;
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr("check     passed"));
}

}  // namespace
}  // namespace pirogue
