#include <gmock/gmock.h>

#include <filesystem>

#include "frontend/data/random.h"
#include "pirogue/weights.h"
#include "tests/cuda/device/support.h"
#include "tests/cuda/device/toy_llama.h"
#include "tests/examples/toy_gpt2.h"
#include "tests/support/published.h"

namespace pirogue::testing {
namespace {

// One rank, and four on each number of GPUs.
class Models : public ::testing::TestWithParam<std::pair<int, int>> {
 protected:
  void SetUp() override { use_gpus(GetParam().second); }
  static int ranks() { return GetParam().first; }
  static Mesh mesh(const std::string& axis) { return Mesh({{axis, ranks()}}); }
};

std::vector<std::pair<int, int>> ranks_and_gpus() {
  std::vector<std::pair<int, int>> pairs = {{1, gpu_counts()[0]}};
  for (const int gpus : gpu_counts()) pairs.emplace_back(4, gpus);
  return pairs;
}

INSTANTIATE_TEST_SUITE_P(, Models, ::testing::ValuesIn(ranks_and_gpus()), [](const auto& test) {
  return fmt::format("Ranks{}Gpus{}", test.param.first, test.param.second);
});

TEST_P(Models, Gpt2GivesTheLogitsOfOneCpu) {
  const Mesh split = Mesh::parse(ranks() == 1 ? "tp=1" : "dp=2,tp=2");
  Session cpu{Model(gpt2::forward_program(gpt2::toy_checkpoint(), Mesh()), kOnReference)};
  Session gpu{Model(gpt2::forward_program(gpt2::toy_checkpoint(), split), kOnCuda)};
  Random random(1);
  for (int run = 0; run < kRunsToReplay; ++run) {
    const Inputs inputs = {{"ids", random_tensor(random, {DType::I64, {3, 3}}, 0, gpt2::kWords)}};
    expect_close(gpu.run(inputs)[0], cpu.run(inputs)[0]);
  }
}

TEST_P(Models, Gpt2DecodesWithItsCacheOnTheGpu) {
  gpt2::Decoder cpu(gpt2::toy_checkpoint(), Mesh(), 12, kOnReference);
  gpt2::Decoder gpu(gpt2::toy_checkpoint(), mesh("tp"), 12, kOnCuda);
  for (const gpt2::Ids& ids : std::vector<gpt2::Ids>{{5, 100, 0}, {37}, {37}, {64}, {12, 88, 2}, {51}})
    expect_close(gpu.append(ids), cpu.append(ids));
  EXPECT_EQ(gpu.plans_compiled(), 2);
}

TEST_P(Models, LlamaDecodesSeveralTextsAsOnOneCpu) {
  Session cpu{Model(toy_llama(2, DType::F32, 2), kOnReference)};
  Session gpu{Model(toy_llama(2, DType::F32, 2, ranks() == 1 ? "" : "dp=2,tp=2"), kOnCuda)};
  Random random(1);
  int64_t position = 0;
  for (const int64_t tokens : {5, 1, 1, 1, 2}) {
    const Inputs inputs = {{"ids", random_tensor(random, {DType::I64, {2, tokens}}, 0, 50)},
                           {"position", Tensor::of<int64_t>({}, {position})}};
    expect_close(gpu.run(inputs)[0], cpu.run(inputs)[0]);
    position += tokens;
  }
  const Inputs beyond = {{"ids", Tensor(DType::I64, {2, 1})}, {"position", Tensor::of<int64_t>({}, {12})}};
  EXPECT_THAT(failure_of(gpu, beyond), ::testing::HasSubstr("1 rows at position 12 do not fit in 12"));
}

TEST_P(Models, ASmallConvolutionalNetworkSplitByRows) {
  Module module = Program::parse(R"(program {
      %x = data() {name = "x"} : f32[2, 3, 16, 12]
      %w1 = parameter() {name = "w1"} : f32[8, 3, 3, 3]
      %w2 = parameter() {name = "w2"} : f32[8, 1, 3, 3]
      %w3 = parameter() {name = "w3"} : f32[8, 5]
      %a = conv2d(%x, %w1) {paddings = [1, 1]}
      %b = relu(%a)
      %c = conv2d(%b, %w2) {paddings = [1, 1], groups = 8}
      %d = add(%c, %b)
      %e = hardswish(%d)
      %f = mean(%e) {axis = [2, 3]}
      %g = matmul(%f, %w3)
      %y = softmax(%g)
      fetch(%y) {name = "y"}
    })")
                      .module();
  fill_random_weights(module);
  Program program(module);
  program.shard("x", mesh("p"), "[_, _, p, _]");
  expect_as_on_cpu(program);
}

// Each output is within a few roundings of its largest element in f32.
void expect_near_f32(const Program& program, const Inputs& inputs) {
  const std::vector<Tensor> expected = Session(Model(program, kOnReference)).run(inputs);
  for (const auto& [precision, share] : {std::pair{Precision::F16, 1e-2F}, {Precision::BF16, 5e-2F}}) {
    CompileOptions options = kOnCuda;
    options.precision = precision;
    const std::vector<Tensor> outputs = Session(Model(program, options)).run(inputs);
    for (size_t i = 0; i < expected.size(); ++i) {
      const std::span<const float> wanted = expected[i].values<float>();
      const float largest = std::max(std::ranges::max(wanted), -std::ranges::min(wanted));
      ASSERT_EQ(outputs[i].shape(), expected[i].shape());
      EXPECT_THAT(outputs[i].values<float>(),
                  ::testing::Pointwise(::testing::FloatNear(share * largest), wanted))
          << i;
    }
  }
}

TEST_P(Models, NormsAndQuantisersInSixteenBitsStayNearF32) {
  Program program = with_random_weights(Program::parse(R"(program {
      %x = data() {name = "x"} : f32[2, 3, 8, 6]
      %w1 = parameter() {name = "w1"} : f32[8, 3, 3, 3]
      %w2 = parameter() {name = "w2"} : f32[4, 8, 1, 1]
      %w3 = parameter() {name = "w3"} : f32[2, 8, 1, 1]
      %terms = parameter() {name = "terms"} : f32[8]
      %range = full() {shape = [1], value = 2.0}
      %a = conv2d(%x, %w1) {paddings = [1, 1]}
      %b = group_norm(%a, %terms, %terms) {groups = 2}
      %c, %kept = fake_quantize_dequantize_moving_average_abs_max(%b, %range) {is_test = true, bit_length = 10}
      %boxes = conv2d(%c, %w2)
      %scores = conv2d(%c, %w3)
      fetch(%boxes) {name = "boxes"}
      fetch(%scores) {name = "scores"}
    })"));
  program.shard("x", Mesh::parse(ranks() == 1 ? "dp=1,p=1" : "dp=2,p=2"), "[dp, _, p, _]");
  Random random(1);
  expect_near_f32(program, {{"x", random_tensor(random, {DType::F32, {2, 3, 8, 6}}, -1, 1)}});
}

TEST_P(Models, TheFaceProposerInSixteenBitsStaysNearF32) {
  const std::string folder = published_model("mtcnn_pnet");
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << "there is no " << folder;
  Program program = Program::load(folder);
  program.shard("x", mesh("p"), "[_, _, p, _]");
  Random random(1);
  expect_near_f32(program, {{"x", random_tensor(random, {DType::F32, {1, 3, 20, 18}}, -1, 1)}});
}

// The answer is Paddle 2.6.2's.
TEST_P(Models, TheOcrClassifierGivesPaddlesAnswer) {
  const std::string folder = published_model("ppocr_v2_cls");
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << "there is no " << folder;
  Program program = Program::load(folder);
  program.shard("conv*_weights", mesh("tp"), "[tp, _, _, _]");
  Tensor image(DType::F32, {1, 3, 48, 192});
  for (int64_t i = 0; i < image.size(); ++i)
    image.values<float>()[i] = static_cast<float>(static_cast<double>(i * 37 % 101) / 50 - 1);
  expect_close(Session(Model(program, kOnCuda)).run({{"x", image}})[0],
               Tensor::of<float>({1, 2}, {0.3878977, 0.6121023}));
}

}  // namespace
}  // namespace pirogue::testing
