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
  std::map<std::string, Type> inputs;
  for (const Op* data : ops_of(module, OpKind::Data)) {
    Type type = module.type(data->results[0]);
    if (type.shape.size() == image.size()) type.shape = image;
    type.shape[0] = image[0];
    inputs[data->attrs.string("name")] = type;
  }
  run_passes(Stage::Import, Stage::Optimize, module, context_for(options, inputs));
  const BufferAssignment memory = assign_buffers(module, false);
  std::multiset<std::string> ops;
  walk(module.body, [&](const Op& op) {
    if (!op.def->is_structural() && !memory.is_free[op.results[0]]) ops.insert(op.name);
  });
  return ops;
}

// The input's cast takes the place of its transpose.
TEST(HalfFusion, AddsOnlyTheOutputsCastToASmallNetwork) {
  const std::string folder = PIROGUE_SOURCE_DIR "/examples/paddle_cnn";
  std::multiset<std::string> wide = launched_ops(folder, {1, 3, 32, 32}, Precision::F32);
  wide.erase(wide.find("transpose"));
  wide.insert({"fused_casts", "cast"});
  EXPECT_EQ(launched_ops(folder, {1, 3, 32, 32}, Precision::F16), wide);
}

TEST(HalfFusion, AddsAtMostATenthToAPublishedModelsOps) {
  const std::pair<const char*, Shape> models[] = {{"resnet50_graph", {1, 3, 224, 224}},
                                                  {"se_resnext50_graph", {1, 3, 224, 224}},
                                                  {"gesture_mobilenet", {1, 3, 224, 224}},
                                                  {"mobilefacenet_graph", {1, 3, 112, 112}},
                                                  {"ppocr_v2_cls", {1, 3, 48, 192}},
                                                  {"ppocr_v2_rec_french", {1, 3, 32, 100}},
                                                  {"ppocr_v3_det", {1, 3, 320, 320}},
                                                  {"ppocr_v5_det_graph", {1, 3, 320, 320}},
                                                  {"ppocr_v4_rec_graph", {1, 3, 48, 320}},
                                                  {"ppocr_v5_rec_graph", {1, 3, 48, 320}},
                                                  {"bisenet_graph", {1, 3, 512, 512}},
                                                  {"blazeface", {1, 3, 128, 128}},
                                                  {"watermeter_seg_graph", {1, 3, 512, 512}},
                                                  {"uvdoc_graph", {1, 3, 712, 488}},
                                                  {"slanet_graph", {1, 3, 488, 488}},
                                                  {"slanet_pir_graph", {1, 3, 488, 488}},
                                                  {"mtcnn_onet", {1, 3, 48, 48}},
                                                  {"mtcnn_onet", {32, 3, 48, 48}},
                                                  {"mtcnn_pnet", {1, 3, 12, 12}},
                                                  {"mtcnn_pnet", {1, 3, 480, 640}},
                                                  {"red_cells_det_graph", {1, 3, 608, 608}},
                                                  {"smoke3d_graph", {1, 3, 384, 1280}},
                                                  {"pptsm_graph", {1, 8, 3, 224, 224}},
                                                  {"slim_int8_mobilenet_v1_graph", {1, 3, 224, 224}},
                                                  {"ultralight_ocr_x_graph", {1, 3, 32, 100}},
                                                  {"sketch2wireframe_graph", {1, 3, 800, 800}}};
  for (const auto& [name, image] : models) {
    const std::string folder = published_model(name);
    if (!std::filesystem::exists(folder)) GTEST_SKIP() << "there is no " << folder;
    const auto wide = launched_ops(folder, image, Precision::F32),
               narrow = launched_ops(folder, image, Precision::F16);
    EXPECT_LE(10 * narrow.size(), 11 * wide.size())
        << name << " has " << narrow.size() << " for " << wide.size();
  }
}

}  // namespace
}  // namespace pirogue
