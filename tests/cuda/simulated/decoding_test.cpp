// What a decoded token and a training step ask of the GPU.

#include <gmock/gmock.h>

#include "examples/common/decoder.h"
#include "ir/host_tensor.h"
#include "pirogue/pirogue.h"
#include "tests/cuda/device/support.h"
#include "tests/cuda/device/toy_llama.h"
#include "tests/cuda/simulated/counts.h"
#include "tests/support/errors.h"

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

TEST(GpuTraining, AWarmStepIsOneGraphThatABadLossLeavesWithoutEffect) {
  for (const auto& [optimizer, precision] : {std::pair{"sgd", Precision::F32},
                                             {"momentum", Precision::F32},
                                             {"adamw", Precision::F32},
                                             {"adam", Precision::BF16}}) {
    SCOPED_TRACE(optimizer);
    Builder b;
    const Expr x = b.input("x", DType::F32, {4, 5});
    const Expr hidden =
        tanh(matmul(x, b.parameter("w", DType::F32, {5, 7})) + b.parameter("bias", DType::F32, {7}));
    b.output("loss", mean(hidden * hidden));
    // These two cannot be updated in their places.
    const Expr left = b.state("left", Tensor::of<float>({1}, {1})),
               right = b.state("right", Tensor::of<float>({1}, {2}));
    b.set_state("left", right);
    b.set_state("right", left);
    CompileOptions options = kOnCuda;
    options.precision = precision;
    Session session(Model(minimize(with_random_weights(b.build()), "loss",
                                   {.optimizer = Optimizer::parse(optimizer), .clip_norm = 1}),
                          options));
    const auto states = [&] {
      std::map<std::string, Floats> values;
      for (const std::string& name : session.state_names()) values[name] = to_doubles(session.state(name));
      return values;
    };
    const auto step = [&](float value) { session.run({{"x", Tensor::of({4, 5}, std::vector(20, value))}}); };
    step(1);
    step(1);
    const auto before = states();
    EXPECT_THAT(error_from([&] { step(NAN); }), ::testing::HasSubstr("the loss is not finite"));
    EXPECT_EQ(states(), before);
    const simulated::Counts warm = counts_of([&] { step(1); });
    EXPECT_NE(states().at("w"), before.at("w"));
    EXPECT_EQ(states().at("left"), Floats{2});
    EXPECT_EQ(warm.graph_launches, 1);
    EXPECT_EQ(warm.host_waits, 1);
    EXPECT_EQ(warm.launches, 0);
  }
}

}  // namespace
}  // namespace pirogue::testing
