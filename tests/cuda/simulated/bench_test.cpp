// The GPU benchmarks, at tiny sizes: time on a GPU is too rare to be spent on finding that they do not run.

#include <gtest/gtest.h>

#include "bench/gpu/measures.h"
#include "pirogue/files.h"
#include "tests/support/scratch.h"

namespace pirogue::bench {
namespace {

TEST(GpuBench, TimesEveryKernelAndReshard) {
  const Measures kernels = measure_kernels(true);
  ASSERT_EQ(kernels.size(), 17);
  EXPECT_EQ(kernels[1].name, "add");
  EXPECT_EQ(kernels[1].bytes, 3 * 32 * 16 * 4);
  EXPECT_EQ(measure_reshards(true).size(), 5);
}

TEST(GpuBench, LeavesGpt2sLogitsForThePeer) {
  const Scratch scratch;
  for (const Measure& measure : measure_gpt2(true, scratch.folder()))
    EXPECT_EQ(read_npy(scratch.path(measure.name + ".npy")).shape(), (Shape{1, 211}));
  EXPECT_EQ(scratch.file_count(), 4);
}

}  // namespace
}  // namespace pirogue::bench
