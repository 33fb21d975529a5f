// A lower precision must not undo the fusion of an image model.

#include <gtest/gtest.h>

#include <filesystem>
#include <set>

#include "interpreter/compile/executable.h"
#include "kernels/cuda/kernel.h"
#include "passes/buffer_assignment.h"
#include "passes/pass.h"
#include "passes/pipeline.h"
#include "tests/support/published.h"

namespace pirogue {
namespace {

// The ops that a run launches on a GPU.
std::multiset<std::string> launched_ops(const std::string& folder, const Shape& image, Precision precision) {
  Module module = Program::load(folder).module();
  const CompileOptions options = {.device = Device::Cuda, .precision = precision};
  const std::string input = ops_of(module, OpKind::Data)[0]->attrs.string("name");
  run_passes(Stage::Import, Stage::Optimize, module, context_for(options, {{input, {DType::F32, image}}}));
  const BufferAssignment memory = assign_buffers(module, false);
  std::multiset<std::string> ops;
  walk(module.body, [&](const Op& op) {
    if (!op.def->is_structural() && !memory.is_free[op.results[0]]) ops.insert(op.name);
  });
  return ops;
}

TEST(HalfFusion, AddsOnlyTheCastsAtTheEndsOfASmallNetwork) {
  const std::string folder = PIROGUE_SOURCE_DIR "/examples/paddle_cnn";
  std::multiset<std::string> narrow = launched_ops(folder, {1, 3, 32, 32}, Precision::F16);
  EXPECT_EQ(narrow.erase("cast"), 2);
  EXPECT_EQ(narrow, launched_ops(folder, {1, 3, 32, 32}, Precision::F32));
}

TEST(HalfFusion, AddsAtMostATenthToAPublishedModelsOps) {
  const std::pair<const char*, Shape> models[] = {
      {"resnet50_graph", {1, 3, 224, 224}},       {"se_resnext50_graph", {1, 3, 224, 224}},
      {"gesture_mobilenet", {1, 3, 224, 224}},    {"mobilefacenet_graph", {1, 3, 112, 112}},
      {"ppocr_v2_cls", {1, 3, 48, 192}},          {"ppocr_v2_rec_french", {1, 3, 32, 100}},
      {"ppocr_v3_det", {1, 3, 320, 320}},         {"ppocr_v5_det_graph", {1, 3, 320, 320}},
      {"ppocr_v4_rec_graph", {1, 3, 48, 320}},    {"ppocr_v5_rec_graph", {1, 3, 48, 320}},
      {"bisenet_graph", {1, 3, 512, 512}},        {"blazeface", {1, 3, 128, 128}},
      {"watermeter_seg_graph", {1, 3, 512, 512}}, {"uvdoc_graph", {1, 3, 712, 488}},
      {"slanet_graph", {1, 3, 488, 488}}};
  for (const auto& [name, image] : models) {
    const std::string folder = published_model(name);
    if (!std::filesystem::exists(folder)) GTEST_SKIP() << "there is no " << folder;
    const auto wide = launched_ops(folder, image, Precision::F32),
               narrow = launched_ops(folder, image, Precision::F16);
    EXPECT_LE(10 * narrow.size(), 11 * wide.size()) << name;
  }
}

}  // namespace
}  // namespace pirogue
