#include <nlohmann/json.hpp>

#include "tests/support/published.h"
#include "tests/tools/tool_test.h"

namespace pirogue {
namespace {

using testing::HasSubstr;

class TrainingTools : public ToolTest {
 protected:
  TrainingTools() {
    std::filesystem::copy(PIROGUE_SOURCE_DIR "/tests/tools/paddle_training", scratch_.folder());
    scratch_.write("net.pir", R"(program {
      %x = data() {name = "x"} : f32[?, 5]
      %w = parameter() {name = "w"} : f32[5, 7]
      %h = matmul(%x, %w)
      %d = dropout(%h) {p = 0.5, is_test = false}
      %s = square(%d)
      %loss = mean(%s)
      fetch(%loss) {name = "loss"}
      fetch(%h) {name = "h"}
    })");
  }

  std::vector<double> losses(const std::string& options) const {
    const nlohmann::json summary = nlohmann::json::parse(output_of("pir-run --json " + options));
    EXPECT_TRUE(!summary.contains("check") || summary["check"]["passed"] == true);
    return summary["history"]["loss"];
  }

  const std::string net_ = "net.pir --params random --input random:11x5 --minimize loss ";
};

// tests/oracle/paddle_cases/training.py has saved the programs, and the losses that Paddle gives.
TEST_F(TrainingTools, FollowPaddle) {
  const std::vector<double> expected = nlohmann::json::parse(scratch_.read("expected.json"))["losses"];
  for (const std::string program :
       {"train.json", "forward.json --minimize loss --optimizer adamw:lr=0.02 --clip-norm 0.1"}) {
    for (const char* mesh : {"", " --mesh dp=3 --shard 'x=[dp,_,_,_]' --check", " --auto --ranks 2"})
      EXPECT_THAT(losses(program + " --input feed.npz --steps 10" + mesh),
                  testing::Pointwise(testing::DoubleNear(1e-4), expected))
          << program << mesh;
  }
}

TEST_F(TrainingTools, FollowPaddleUnderAnySchedule) {
  const std::vector<double> expected = nlohmann::json::parse(scratch_.read("expected.json"))["losses"];
  const std::string step =
      "forward.json --minimize loss --optimizer adamw:lr=0.02 --clip-norm 0.1 --input feed.npz --steps 10 ";
  for (const char* schedule : {"--mesh dp=3 --shard 'x=[dp,_,_,_]' --zero 3 --recompute '*' --check",
                               "--mesh dp=2 --shard 'x=[dp,_,_,_]' --zero 2 --micro-batches 2",
                               "--auto --ranks 2 --stages 2 --micro-batches 3 --schedule gpipe --check"})
    EXPECT_THAT(losses(step + schedule), testing::Pointwise(testing::DoubleNear(1e-4), expected)) << schedule;
  const std::string forward = "pir-run net.pir --params random --input random:4x5 ";
  output_of("pir-opt " + net_ + "--mesh dp=2 --shard 'x=[dp,_]' --zero 3 -o step.pirb");
  expect_refusal("pir-run step.pirb --input random --zero 1", "has been through its schedule already");
  expect_refusal(forward + "--zero 1", "--zero needs a program that has an optimiser");
  expect_refusal(forward + "--recompute h", "--recompute needs a program that takes gradients");
  expect_refusal(forward + "--minimize loss --recompute hh", "no value to recompute matches 'hh'");
}

TEST_F(TrainingTools, RunPaddlesOwnPrograms) {
  for (const std::string name : {"train_mlp_adamw", "train_sparse_sgd", "train_transformer_adamw"}) {
    const std::string folder = published_model("../cases/training/" + name);
    if (!std::filesystem::exists(folder)) GTEST_SKIP() << folder << " is absent";
    const std::vector<double> found =
        losses("'" + folder + "' --input '" + folder + "/feed.npz' --steps 3 --auto --ranks 2 --check");
    EXPECT_LT(found.back(), found.front()) << name;
  }
}

TEST_F(TrainingTools, ResumeWithTheSameRowsAndRandomNumbers) {
  const std::string step = net_ + "--batch 4 --seed 5 --mesh p=2 --shard 'w=[_,p]' ";
  const std::vector<double> unbroken = losses(step + "--steps 5");
  losses(step + "--steps 3 --save-state s.safetensors");
  EXPECT_THAT(losses(step + "--steps 2 --load-state s.safetensors --save-state s.safetensors --check"),
              testing::ElementsAre(unbroken[3], unbroken[4]));
  output_of("pir-run net.pir --params s.safetensors --input random:1x5");
}

TEST_F(TrainingTools, SaveTheStepAsAProgram) {
  const std::vector<double> direct = losses(net_ + "--steps 3");
  output_of("pir-opt " + net_ + "--passes none -o step.pirb");
  EXPECT_EQ(losses("step.pirb --input random:11x5 --steps 3"), direct);
  output_of("pir-opt " + net_ + "--mesh p=2 --shard 'w=[_,p]' -o 'rank{rank}.pirb'");
  EXPECT_THAT(losses("'rank{rank}.pirb' --input random --steps 3"),
              testing::Pointwise(testing::DoubleNear(1e-5), direct));
  EXPECT_THAT(output_of("pir-opt " + net_ + "--mesh p=2 --shard 'x=[p,_]' --explain"), HasSubstr("reduce"));
}

TEST_F(TrainingTools, LeaveTheOldCheckpointWhenTheLossBlowsUpOrTheDiskIsFull) {
  scratch_.write("s.safetensors", "old");
  const Outcome diverged =
      run("pir-run " + net_ + "--optimizer sgd:lr=1e30 --steps 5 --save-state s.safetensors");
  EXPECT_EQ(diverged.status, 1);
  EXPECT_THAT(diverged.err, HasSubstr("the loss is not finite"));
  EXPECT_EQ(run_script("ulimit -f 1; pir-run " + net_ + "--save-state s.safetensors").status, 1);
  EXPECT_EQ(scratch_.read("s.safetensors"), "old");
}

TEST_F(TrainingTools, NameWhatIsWrong) {
  const std::string plain = "pir-run net.pir --params random --input random:11x5 ";
  expect_refusal(plain + "--minimize los", "there is no output 'los' to minimize");
  expect_refusal(plain + "--minimize h", "a loss must be a float of one element");
  expect_refusal(plain + "--optimizer sgd", "--optimizer needs --minimize");
  expect_refusal("pir-run " + net_ + "--optimizer sgd:beta1=0.5", "sgd has no setting 'beta1'");
  expect_refusal("pir-run " + net_ + "--optimizer adam:lr=fast", "lr must be a number, not 'fast'");
  expect_refusal("pir-run " + net_ + "--optimizer adam:beta2=1", "beta2 must be 0 or more, and less than 1");
  expect_refusal("pir-run " + net_ + "--train 'v*'", "'v*' matches none of the parameters");
  expect_refusal("pir-run " + net_ + "--save-state nowhere/s.safetensors",
                 "nowhere/s.safetensors: cannot write it");
  expect_refusal("pir-run train.json --input feed.npz --minimize loss", "it trains already");
  ASSERT_EQ(run_script("sed s/1.relu\\\"/1.c_allreduce_sum\\\"/ train.json >cut.json").status, 0);
  expect_refusal("pir-run cut.json --input feed.npz", "Paddle has already cut it for one rank");
}

}  // namespace
}  // namespace pirogue
