// The GPU benchmarks, at tiny sizes: time on a GPU is too rare to be spent on finding that they do not run.

#include <gtest/gtest.h>

#include "bench/gpu/measures.h"
#include "tests/support/scratch.h"

namespace pirogue::bench {
namespace {

std::vector<Measure> measures_of(void (*section)(const Bench&), const std::string& folder = "") {
  std::vector<Measure> measures;
  section({true, folder, [&](const Measure& one) { measures.push_back(one); }});
  return measures;
}

TEST(GpuBench, TimesEveryKernelAndReshard) {
  const std::vector<Measure> kernels = measures_of(measure_kernels);
  ASSERT_EQ(kernels.size(), 17);
  EXPECT_EQ(kernels[1].name, "add");
  EXPECT_EQ(kernels[1].bytes, 3 * 32 * 16 * 4);
  EXPECT_EQ(measures_of(measure_reshards).size(), 5);
}

TEST(GpuBench, LeavesATrainingStepsGainForThePeer) {
  const Scratch scratch;
  const std::vector<Measure> steps = measures_of(measure_training, scratch.folder());
  ASSERT_EQ(steps.size(), 3);
  // PyTorch's, from torch_peer.py.
  for (const Measure& step : steps)
    EXPECT_NEAR(read_npy(scratch.path(step.name + ".npy")).values<float>()[0], 0.0041304,
                step.name == "GPT-2 f32 step" ? 3e-6 : 2e-4);
}

TEST(GpuBench, LeavesTheModelsResultsForThePeer) {
  const Scratch scratch;
  for (const auto& [section, columns] :
       {std::pair{&measure_gpt2, 211}, {measure_llama, 211}, {measure_images, 1000}}) {
    for (const Measure& measure : measures_of(section, scratch.folder()))
      EXPECT_EQ(read_npy(scratch.path(measure.name + ".npy")).shape(), (Shape{1, columns}));
  }
  EXPECT_EQ(scratch.file_count(), 8);
}

}  // namespace
}  // namespace pirogue::bench
