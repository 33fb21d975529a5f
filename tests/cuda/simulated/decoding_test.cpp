// What a decoded token asks of the GPU.

#include "examples/common/decoder.h"
#include "tests/cuda/device/support.h"
#include "tests/cuda/device/toy_llama.h"
#include "tests/cuda/simulated/counts.h"

namespace pirogue::testing {
namespace {

simulated::Counts counts_of_a_token(examples::Decoder& decoder) {
  decoder.prepare(1);
  return counts_of([&] { decoder.append({3}); });
}

TEST(GpuDecoding, ALlamaLayerIsSixLaunches) {
  for (const auto& [dtype, precision] :
       {std::pair{DType::F32, Precision::F32}, {DType::BF16, Precision::F32}, {DType::F32, Precision::F16}}) {
    CompileOptions options = kOnCuda;
    options.precision = precision;
    examples::Decoder one(toy_llama(1, dtype), options), three(toy_llama(3, dtype), options);
    // The first run launches its kernels one by one.
    EXPECT_EQ(counts_of_a_token(three).launches - counts_of_a_token(one).launches, 2 * 6);
    three.append({4});
    const simulated::Counts warm = counts_of_a_token(three);
    EXPECT_EQ(warm.graph_launches, 1);
    EXPECT_EQ(warm.host_waits, 1);
    EXPECT_EQ(warm.launches, 0);
  }
}

}  // namespace
}  // namespace pirogue::testing
