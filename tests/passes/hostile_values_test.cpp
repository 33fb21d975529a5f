// Whole programs on the values that tuned kernels, fusion and sharding are most likely to get wrong.

#include <gmock/gmock.h>

#include <random>

#include "ir/host_tensor.h"
#include "pirogue/model.h"

namespace pirogue {
namespace {

using testing::DoubleNear;

Tensor normal_noise(const Shape& shape, float deviation) {
  std::mt19937 random(1);
  Tensor tensor(DType::F32, shape);
  for (float& value : tensor.values<float>()) value = std::normal_distribution(0.F, deviation)(random);
  return tensor;
}

TEST(HostileValues, NormsOfAFlatTensorAreZeroUnderEverySplit) {
  for (const char* norm : {"layer_norm(%x) {", "instance_norm(%x) {", "group_norm(%x) {groups = 2, "}) {
    for (const char* sharding : {"", "@m[_, p, _, _]", "@m[_, _, p, _]"}) {
      Session session{Model(Program::parse(fmt::format(R"(mesh @m = [p = 3] program {{
          %x = data() {{name = "x"}} : f32[1, 6, 21, 11] {}
          %y = {} epsilon = 1e-12}}
          fetch(%y) {{name = "y"}} }})",
                                                       sharding, norm)))};
      for (const float flat : {0.1F, -7.7F, 12345.678F}) {
        const Tensor y = session.run({{"x", Tensor::of({1, 6, 21, 11}, std::vector(6 * 21 * 11, flat))}})[0];
        EXPECT_THAT(to_doubles(y), testing::Each(DoubleNear(0, 1e-3))) << norm << sharding << flat;
      }
    }
  }
}

// Sixteen channels and as many tiles take Winograd's method.
TEST(HostileValues, HugePixelsStayInTheirWindows) {
  constexpr int64_t kChannels = 16, kSide = 20;
  Program program = Program::parse(R"(program {
      %x = data() {name = "x"} : f32[2, 16, 20, 20]
      %w = parameter() {name = "w"} : f32[16, 16, 3, 3]
      %y = conv2d(%x, %w) {paddings = [1, 1]}
      fetch(%y) {name = "y"} })");
  program.set_weight("w", normal_noise({kChannels, kChannels, 3, 3}, 0.1F));
  Session tuned{Model(program)};
  Session plain{Model(program, {.reference_kernels = true})};
  for (const float huge : {300.F, 2000.F, -32768.F, 1e20F}) {
    for (const int64_t side :
         {1, 12}) {  // of a square of them, in a corner of the second image's last channel
      Tensor x = normal_noise({2, kChannels, kSide, kSide}, 1);
      for (int64_t i = 0; i < side * side; ++i)
        x.values<float>()[x.size() - 1 - i / side * kSide - i % side] = huge;
      const std::vector<double> got = to_doubles(tuned.run({{"x", x}})[0]);
      const std::vector<double> wanted = to_doubles(plain.run({{"x", x}})[0]);
      for (int64_t i = 0; i < std::ssize(got); ++i) {
        if (std::min(i / kSide % kSide, i % kSide) >= kSide - side - 1) continue;
        ASSERT_NEAR(got[i], wanted[i], 1e-3) << huge << " in a square of " << side << ", element " << i;
      }
    }
  }
}

}  // namespace
}  // namespace pirogue
