#include <gtest/gtest.h>

#include "examples/llama/model.h"
#include "frontend/files/mapped_file.h"
#include "interpreter/compile/cluster_reader.h"
#include "interpreter/compile/executable.h"
#include "passes/auto/cluster_file.h"
#include "passes/auto/find_plan.h"
#include "pirogue/train.h"

namespace pirogue {
namespace {

// A tenth of the layers, in a tenth of the memory.
TEST(LlamaPlan, FitsAndIsNoSlowerThanTheUsualOneOnTwoAxes) {
  llama::Config config = llama::read_config(PIROGUE_SOURCE_DIR "/examples/llama/70b/config.json");
  config.layers = PIROGUE_SANITIZED ? 1 : 8;
  const Mesh mesh({{"dp", 8}, {"tp", 8}});
  for (const Shape& ids : {Shape{64, 1}, Shape{8, 4096}}) {
    llama::BuildOptions build{DType::BF16};
    if (ids[1] == 1) build.cache = {ids[0], 4096};
    Program program = llama::build_program(config, nullptr, build);
    Problem problem{.module = program.module(),
                    .context = context_for(tuned_cpu_kernels(), {{"ids", {DType::I64, ids}}}),
                    .cluster = read_cluster(PIROGUE_SOURCE_DIR "/examples/h100.cluster")};
    problem.cluster.memory /= 10;
    problem.module.add_mesh(mesh);
    const FoundPlan found = find_plan(problem);
    EXPECT_LE(found.outcome.memory, problem.cluster.memory) << found.text;

    llama::shard_as_usual(program, config, mesh);
    problem.module = program.module();
    EXPECT_LE(found.outcome.prediction.seconds(), predict(problem.sharded(), problem.cluster).seconds())
        << found.text;
  }
}

TEST(LlamaPlan, TheUsualOneForTrainingFits) {
  if (PIROGUE_SANITIZED) GTEST_SKIP() << "it needs all eighty layers";
  const std::string folder = PIROGUE_SOURCE_DIR "/examples/llama/70b/";
  Program program =
      llama::build_program(llama::read_config(folder + "config.json"), nullptr, {.with_loss = true});
  program.apply_plan(MappedFile(folder + "training.plan").bytes());
  const Type texts{DType::I64, {1024, 4096}};
  Problem problem{.module = minimize(program, "loss").module(),
                  .context = context_for(tuned_cpu_kernels(), {{"ids", texts}, {"labels", texts}}),
                  .cluster = read_cluster(PIROGUE_SOURCE_DIR "/examples/h100.cluster")};
  problem.context.precision = Precision::BF16;
  const PlanOutcome outcome = outcome_of(problem.sharded(), problem.cluster);
  EXPECT_LE(outcome.memory, problem.cluster.memory);
  // Six operations for each weight and token, and Adam's 12 bytes for a weight, shared by the ranks.
  EXPECT_GT(outcome.prediction.seconds(), 6 * 69e9 * 1024 * 4096 / 512 / problem.cluster.flops);
  EXPECT_GT(outcome.memory, 12 * 70e9 / 512);
}

}  // namespace
}  // namespace pirogue
