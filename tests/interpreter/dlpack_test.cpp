// Host tensors through DLPack. tests/cuda/device/ has those on a GPU.

#include "pirogue/dlpack.h"

#include <gmock/gmock.h>

#include <functional>

#include "tests/support/errors.h"

namespace pirogue {
namespace {

// Another library's f32[2, 1, 3], which counts the calls of its deleter.
struct ForeignTensor {
  ForeignTensor() {
    managed.dl_tensor = {values, {kDLCPU, 0}, 3, {kDLFloat, 32, 1}, shape, strides, sizeof(float)};
    managed.manager_ctx = this;
    managed.deleter = [](DLManagedTensor* self) {
      ++static_cast<ForeignTensor*>(self->manager_ctx)->deletions;
    };
  }

  float values[7] = {0, 1, 2, 3, 4, 5, 6};
  int64_t shape[3] = {2, 1, 3};
  int64_t strides[3] = {3, 99, 1};
  DLManagedTensor managed{};
  int deletions = 0;
};

TEST(Dlpack, ImportsWithoutACopyAndDeletesWithTheLastCopy) {
  ForeignTensor foreign;
  Tensor tensor = std::get<Tensor>(from_dlpack(&foreign.managed));
  EXPECT_EQ(tensor.shape(), Shape({2, 1, 3}));
  EXPECT_EQ(tensor.values<float>().data(), foreign.values + 1);
  EXPECT_EQ(foreign.deletions, 0);
  tensor = {};
  EXPECT_EQ(foreign.deletions, 1);
}

TEST(Dlpack, ExportsEveryElementTypeAndKeepsItAlive) {
  const std::vector<std::tuple<DType, int, int>> codes = {
      {DType::F32, 2, 32}, {DType::F64, 2, 64}, {DType::F16, 2, 16}, {DType::BF16, 4, 16},
      {DType::I64, 0, 64}, {DType::I32, 0, 32}, {DType::I16, 0, 16}, {DType::I8, 0, 8},
      {DType::U8, 1, 8},   {DType::Bool, 6, 8}, {DType::C64, 5, 64}, {DType::C128, 5, 128}};
  for (const auto& [dtype, code, bits] : codes) {
    const auto memory = std::make_shared<std::array<double, 48>>();
    DLManagedTensor* managed = to_dlpack(Tensor::wrap(dtype, {2, 3, 4}, memory->data(), memory));
    const DLTensor& view = managed->dl_tensor;
    EXPECT_EQ(view.data, memory->data());
    EXPECT_EQ(view.dtype.code, code);
    EXPECT_EQ(view.dtype.bits, bits);
    EXPECT_EQ(Shape(view.strides, view.strides + view.ndim), Shape({12, 4, 1}));
    EXPECT_EQ(memory.use_count(), 2);
    EXPECT_EQ(std::get<Tensor>(from_dlpack(managed)).dtype(), dtype);
    EXPECT_EQ(memory.use_count(), 1);
  }
}

TEST(Dlpack, CarriesScalarsAndEmptyTensors) {
  for (const Shape& shape : {Shape{}, Shape{2, 0}})
    EXPECT_EQ(std::get<Tensor>(from_dlpack(to_dlpack(Tensor(DType::I32, shape)))).shape(), shape);
}

TEST(Dlpack, RefusesWhatItCannotHoldAndStillDeletesIt) {
  const std::vector<std::pair<const char*, std::function<void(DLTensor&)>>> faults = {
      {"dim 0 has the stride 1, not 3", [](DLTensor& view) { view.strides[0] = 1; }},
      {"the code 1, 32 bits", [](DLTensor& view) { view.dtype.code = kDLUInt; }},
      {"4 lanes", [](DLTensor& view) { view.dtype.lanes = 4; }},
      {"neither the host nor CUDA", [](DLTensor& view) { view.device.device_type = kDLROCM; }},
      {"has no shape", [](DLTensor& view) { view.ndim = -1; }},
      {"cannot have the shape", [](DLTensor& view) { view.shape[0] = -1; }},
      {"cannot wrap null", [](DLTensor& view) { view.data = nullptr; }}};
  for (const auto& [message, spoil] : faults) {
    ForeignTensor foreign;
    spoil(foreign.managed.dl_tensor);
    EXPECT_THAT(error_from([&] { from_dlpack(&foreign.managed); }), ::testing::HasSubstr(message));
    EXPECT_EQ(foreign.deletions, 1) << message;
  }
  EXPECT_EQ(error_from([] { from_dlpack(nullptr); }), "DLPack: the tensor is null");
  EXPECT_THAT(error_from([] { to_dlpack(Tensor::list(DType::F32, {})); }), ::testing::HasSubstr("no lists"));
}

}  // namespace
}  // namespace pirogue
