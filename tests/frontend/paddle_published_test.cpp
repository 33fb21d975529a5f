// The published models. Without their folder these tests are skipped.

#include <gtest/gtest.h>

#include <cmath>
#include <filesystem>

#include "frontend/data/random.h"
#include "frontend/weights.h"
#include "interpreter/inspect/compare.h"
#include "ir/host_tensor.h"
#include "passes/pass.h"
#include "pirogue/model.h"
#include "tests/support/published.h"

namespace pirogue {
namespace {

struct Published {
  std::string name;
  std::vector<Shape> inputs;
  Shape first_output;           // kDynamic where it depends on the data
  std::vector<float> answer{};  // Paddle's first output for `pattern`, if we keep it
};

void PrintTo(const Published& model, std::ostream* out) { *out << model.name; }

// The answers are from Paddle 2.6.2, and from 3.2.2 for the model in PIR.
const Published kModels[] = {
    {"bisenet_graph", {{1, 3, 64, 64}}, {1, 64, 64}},
    {"blazeface", {{1, 3, 64, 64}}, {kDynamic, kDynamic}},
    {"fit_a_line", {{2, 13}}, {2, 1}, {17.99095, 22.00278}},
    {"gesture_mobilenet",
     {{1, 3, 224, 224}},
     {1, 9},
     {0.5590371, -0.1172628, -17.75654, -28.35003, -26.82921, -21.9902, -30.50322, -40.34567, 6.440297}},
    {"ifelse_pir", {{}, {}}, {}},
    {"lac_graph", {{2, 6}, {2}}, {2, kDynamic}},
    {"mtcnn_onet", {{1, 3, 48, 48}}, {1, 2}, {7.081537, -7.084402}},
    {"mtcnn_pnet", {{1, 3, 20, 24}}, {1, 2, 5, 7}},
    {"ppocr_v2_cls", {{1, 3, 48, 192}}, {1, 2}, {0.3878977, 0.6121023}},
    {"ppocr_v2_rec_french", {{1, 3, 32, 100}}, {1, 25, 137}},
    {"ppocr_v3_det", {{1, 3, 32, 64}}, {1, 1, 32, 64}},
    {"ppocr_v4_rec_graph", {{1, 3, 48, 32}}, {1, 4, 6625}},
    {"ppocr_v5_det_graph", {{1, 3, 32, 64}}, {1, 1, 32, 64}},
    {"ppocr_v5_rec_graph", {{1, 3, 48, 32}}, {1, 4, 18385}},
    {"resnet50_graph", {{1, 3, 64, 64}}, {1, 1000}},
    {"rumor_lstm", {{12, 1}}, {1, 2}},
    {"slanet_graph", {{1, 3, 32, 32}}, {1, 501, 4}},
    {"slanet_pir_graph", {{1, 3, 32, 32}}, {1, kDynamic, 8}},
};

Tensor pattern(const Shape& shape) {
  std::vector<float> values(element_count(shape));
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<float>(static_cast<double>(i * 37 % 101) / 50 - 1);
  return Tensor::of(shape, values);
}

void expect_close(const Tensor& actual, const Tensor& expected) {
  const Difference difference = compare(actual, expected, 1e-4);
  EXPECT_FALSE(difference.first) << difference.description;
}

class PublishedModels : public testing::Test {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(published_model(""))) GTEST_SKIP() << "there is no " << published_model("");
  }
};

class PublishedModel : public PublishedModels, public testing::WithParamInterface<Published> {};

TEST_P(PublishedModel, LoadsTranslatesAndRuns) {
  const Published& model = GetParam();
  Module module = Program::load(published_model(model.name)).module();
  translate_legacy(module, {});
  const bool graph_only = model.name.ends_with("_graph");
  ASSERT_EQ(find_missing_weight(module) != nullptr, graph_only);
  if (graph_only) fill_random_weights(module);
  Inputs inputs;
  const std::vector<const Op*> data = ops_of(module, OpKind::Data);
  ASSERT_EQ(data.size(), model.inputs.size());
  for (size_t i = 0; i < data.size(); ++i) {
    inputs[data[i]->attrs.string("name")] =
        model.answer.empty() ? random_input(module, *data[i], model.inputs[i]) : pattern(model.inputs[i]);
  }
  const std::vector<Tensor> outputs = Session(Model(Program(module), {.threads = 1})).run(inputs);
  EXPECT_TRUE(compatible(outputs[0].shape(), model.first_output)) << shape_string(outputs[0].shape());
  for (const Tensor& output : outputs) {
    const std::vector<double> values = to_doubles(output);
    EXPECT_TRUE(std::all_of(values.begin(), values.end(), [](double value) { return std::isfinite(value); }));
  }
  if (!model.answer.empty()) expect_close(outputs[0], Tensor::of(model.first_output, model.answer));
}

INSTANTIATE_TEST_SUITE_P(Shared, PublishedModel, testing::ValuesIn(kModels),
                         [](const testing::TestParamInfo<Published>& test) { return test.param.name; });

TEST_F(PublishedModels, SequencesKeepTheirOffsets) {
  std::vector<int64_t> words;
  for (int i = 0; i < 12; ++i) words.push_back(i * 37);
  Session session{Model(Program::load(published_model("rumor_lstm")))};
  const Tensor input = Tensor::of({12, 1}, words).with_lod({{0, 5, 12}});
  expect_close(session.run({{"words", input}})[0],
               Tensor::of<float>({2, 2}, {0.426751, 0.573249, 0.4416597, 0.5583403}));
}

TEST_F(PublishedModels, TheClassifierGivesPaddlesAnswerSplitByChannel) {
  Program program = Program::load(published_model("ppocr_v2_cls"));
  program.shard("conv*_weights", Mesh::parse("tp=3"), "[tp, _, _, _]");
  Session session{Model(program)};
  expect_close(session.run({{"x", pattern({1, 3, 48, 192})}})[0],
               Tensor::of<float>({1, 2}, {0.3878977, 0.6121023}));
  EXPECT_GT(session.bytes_received()[0], 0);
}

}  // namespace
}  // namespace pirogue
