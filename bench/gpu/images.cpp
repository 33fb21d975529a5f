// ResNet-50 and MobileNetV2 on generated weights, written with the ops that Paddle exports them with.

#include <fmt/core.h>

#include <cmath>

#include "bench/gpu/measures.h"

namespace pirogue::bench {
namespace {

constexpr uint32_t kImageSeed = 1000;

class Classifier {
 public:
  // A small one has an eighth of the channels, and one block in each stage.
  explicit Classifier(bool small)
      : small_(small), image_(b_.input("x", DType::F32, {kDynamic, 3, side(small), side(small)})) {}

  static int64_t side(bool small) { return small ? 32 : 224; }

  Program resnet50() {
    Expr x = relu(layer(image_, 64, 7, 2));
    x = b_.op("pool2d", {x}, {{"kernel_size", {3, 3}}, {"strides", {2, 2}}, {"paddings", {1, 1}}});
    for (const Stage& stage : {Stage{64, 3, 1}, {128, 4, 2}, {256, 6, 2}, {512, 3, 2}}) {
      for (int block = 0; block < (small_ ? 1 : stage.blocks); ++block) {
        const int64_t stride = block == 0 ? stage.stride : 1;
        const Expr shortcut = block == 0 ? layer(x, 4 * stage.channels, 1, stride) : x;
        const Expr inner = relu(layer(relu(layer(x, stage.channels, 1)), stage.channels, 3, stride));
        x = relu(layer(inner, 4 * stage.channels, 1, 1, 1, kBranchGain) + shortcut);
      }
    }
    return classify(x);
  }

  Program mobilenet_v2() {
    const auto relu6 = [&](const Expr& x) { return b_.op("relu6", {x}); };
    Expr x = relu6(layer(image_, 32, 3, 2));
    int64_t channels = 32;
    for (const Stage& stage :
         {Stage{16, 1, 1}, {24, 2, 2}, {32, 3, 2}, {64, 4, 2}, {96, 3, 1}, {160, 3, 2}, {320, 1, 1}}) {
      for (int block = 0; block < (small_ ? 1 : stage.blocks); ++block) {
        const int64_t wide = stage.channels == 16 ? channels : 6 * channels;
        Expr inner = wide == channels ? x : relu6(layer(x, wide, 1));
        inner = relu6(layer(inner, wide, 3, block == 0 ? stage.stride : 1, inner.shape()[1]));
        inner = layer(inner, stage.channels, 1, 1, 1, block == 0 ? kLinearGain : kBranchGain);
        x = block == 0 ? inner : inner + x;
        channels = stage.channels;
      }
    }
    return classify(relu6(layer(x, 1280, 1)));
  }

 private:
  struct Stage {
    int64_t channels;
    int blocks;
    int64_t stride;
  };
  // These keep the values of about one size through the network, as training would.
  static constexpr float kBranchGain = 0.25F;
  static constexpr float kLinearGain = 0.75F;

  Expr weight(const Shape& shape, float middle, float spread) {
    const uint32_t seed = weights_++;
    return b_.parameter(fmt::format("w{}", seed), uniform(seed, shape, middle, spread));
  }

  // A convolution and its batch norm.
  Expr layer(const Expr& x, int64_t channels, int64_t kernel, int64_t stride = 1, int64_t groups = 1,
             float gain = 1) {
    const int64_t inputs = x.shape()[1] / groups, outputs = small_ ? channels / 8 : channels;
    const auto spread = static_cast<float>(std::sqrt(6.0 / static_cast<double>(inputs * kernel * kernel)));
    const Expr sums =
        b_.op("conv2d", {x, weight({outputs, inputs, kernel, kernel}, 0, spread)},
              {{"strides", {stride, stride}}, {"paddings", {kernel / 2, kernel / 2}}, {"groups", groups}});
    return b_.op("batch_norm", {sums, weight({outputs}, 0, 0.125F), weight({outputs}, 1, 0.125F),
                                weight({outputs}, gain, gain / 8), weight({outputs}, 0, 0.125F)});
  }

  Program classify(const Expr& x) {
    const Expr pooled =
        b_.op("pool2d", {x}, {{"kernel_size", {1, 1}}, {"adaptive", true}, {"pooling_type", "avg"}});
    const Expr scores = matmul(flatten(pooled, 1), weight({x.shape()[1], 1000}, 0, 1.0F / 32));
    b_.output("logits", scores + weight({1000}, 0, 0.125F));
    return b_.build();
  }

  bool small_;
  Builder b_;
  Expr image_;
  uint32_t weights_ = 0;
};

}  // namespace

void measure_images(const Bench& bench) {
  const int64_t side = Classifier::side(bench.small);
  for (const auto& [name, program] : {std::pair{"ResNet-50", Classifier(bench.small).resnet50()},
                                      {"MobileNetV2", Classifier(bench.small).mobilenet_v2()}}) {
    for (const auto& [type, precision] :
         {std::pair{"f32", Precision::F32}, {"tf32", Precision::TF32}, {"f16", Precision::F16}}) {
      if (bench.small && precision != Precision::F16) continue;
      Session session(Model(program, {.device = Device::Cuda, .precision = precision}));
      for (const int64_t batch : bench.small ? Shape{1} : Shape{1, 32}) {
        const Inputs inputs = {{"x", uniform(kImageSeed, {batch, 3, side, side})}};
        bench.measure_model(fmt::format("{} {} x{}", name, type, batch),
                            [&] { return session.run(inputs)[0]; });
      }
    }
  }
}

}  // namespace pirogue::bench
