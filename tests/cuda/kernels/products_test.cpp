// Matrix products and convolutions, beyond what the ops' examples reach.

#include "ir/host_tensor.h"
#include "kernels/cuda/kernel.h"
#include "kernels/cuda/products/cudnn.h"
#include "tests/cuda/kernels/fused_programs.h"

namespace pirogue::device_test {
namespace {

class Products : public DeviceTest {
 protected:
  Tensor random(const Shape& shape) { return testing::random_tensor(random_, {DType::F32, shape}, -1, 1); }

 private:
  Random random_{7};
};

TEST_F(Products, TakeEveryLayoutOfABatch) {
  for (const std::string type : {"f32", "f64", "i32", "c64"}) {
    const auto expect = [&](const char* op, const char* x, const char* y, const char* attrs) {
      expect_as_reference(op, fmt::format("{0}[{1}], {0}[{2}] {{{3}}}", type, x, y, attrs));
    };
    expect("matmul", "2, 3, 17, 35", "2, 3, 35, 19", "");
    expect("matmul", "3, 35, 17", "3, 19, 35", "transpose_x = true, transpose_y = true");
    expect("matmul", "2, 1, 5, 7", "1, 3, 7, 4", "");
    expect("matmul", "5, 70", "3, 70, 4", "");
    expect("matmul", "3, 0", "0, 4", "");
    expect("einsum", "2, 5, 3, 4", "2, 6, 3, 4", R"(equation = "bthd,bshd->bhts")");
    expect("einsum", "3, 5, 6", "6, 3, 4", R"(equation = "hts,shd->thd")");
    expect("einsum", "2, 3, 4", "3, 2, 4", R"(equation = "abk,bak->ba")");
  }
}

TEST_F(Products, TakeABatchThatIsLongerThanADimOfAGrid) {
  expect_as_reference("matmul", "f32[65537, 2, 3], f32[65537, 3, 1]");
}

TEST_F(Products, OfFewRowsTakeLongColumns) {
  for (const char* type : {"f32", "f16", "bf16"}) {
    for (const int rows : {1, 2, 4, 5}) {
      for (const int depth : {64, 68, 2120})
        expect_as_reference(
            "matmul", fmt::format("{0}[{1}, {2}], {0}[37, {2}] {{transpose_y = true}}", type, rows, depth));
    }
  }
}

// The sum of the first half is odd and above 2048, so f16 cannot hold it.
TEST_F(Products, OfHalvesSumInF32) {
  Tensor x(DType::F32, {8, 128}), y(DType::F32, {128, 8});
  std::fill(x.values<float>().begin(), x.values<float>().end(), 1.0F);
  for (int column = 0; column < 8; ++column) {
    y.values<float>()[column] = 2048;
    y.values<float>()[8 + column] = 1;
    y.values<float>()[127 * 8 + column] = -2048;
  }
  for (const DType dtype : {DType::F16, DType::BF16})
    EXPECT_EQ(difference_of({"matmul", {converted(x, dtype), converted(y, dtype)}}), "");
}

// TF32 would lose the 2^-12 of each element.
TEST_F(Products, OfF32KeepAllTheirBits) {
  const auto filled = [](const Shape& shape) {
    Tensor tensor(DType::F32, shape);
    std::fill(tensor.values<float>().begin(), tensor.values<float>().end(), 1 + 0x1p-12F);
    return tensor;
  };
  EXPECT_EQ(difference_of({"matmul", {filled({64, 64}), filled({64, 64})}}), "");
  EXPECT_EQ(difference_of({"conv2d", {filled({1, 32, 8, 8}), filled({32, 32, 3, 3})}}), "");
  EXPECT_EQ(difference_of({"conv2d_transpose", {filled({1, 32, 8, 8}), filled({32, 32, 3, 3})}}), "");
  set_precision(Precision::TF32);
  EXPECT_EQ(difference_of({"einsum", {filled({64, 64})}, {{"equation", "ab->a"}}}), "");
}

TEST_F(Products, ConvolveWithEveryWindow) {
  for (const std::string type : {"f32", "f16", "f64"}) {
    for (const std::string format : {"NCHW", "NHWC"}) {
      const auto expect = [&](const char* op, const char* filter, const char* attrs) {
        expect_as_reference(op, fmt::format("{0}[2, {1}], {0}[{2}] {{data_format = \"{3}\", {4}}}", type,
                                            format == "NCHW" ? "4, 7, 6" : "7, 6, 4", filter, format, attrs));
      };
      expect("conv2d", "6, 2, 3, 2", "groups = 2, paddings = [1, 2], dilations = [2, 1]");
      expect("conv2d", "3, 4, 3, 3", "paddings = [0, 1, 3, 1], strides = [2, 1]");
      expect("conv2d", "3, 4, 3, 3", "padding_algorithm = \"SAME\", strides = [2, 2]");
      expect("conv2d", "3, 4, 8, 1", "strides = [3, 3]");
      expect("depthwise_conv2d", "8, 1, 3, 3", "groups = 4, paddings = [4, 0]");
      expect("conv2d_transpose", "4, 3, 3, 3",
             "strides = [2, 2], paddings = [1, 1], output_padding = [1, 0]");
      expect("conv2d_transpose", "4, 3, 2, 3", "groups = 2, strides = [3, 1], dilations = [1, 2]");
      expect("conv2d_transpose", "4, 2, 3, 3", "paddings = [0, 2, 1, 0]");
    }
  }
  expect_as_reference("conv2d", "f32[1, 2, 0, 4], f32[3, 2, 1, 1] {paddings = [1, 1]}");
  expect_as_reference("deformable_conv",
                      "f32[2, 4, 5, 5], f32[2, 16, 4, 4], f32[6, 2, 2, 2], f32[2, 8, 4, 4] {groups = 2, "
                      "deformable_groups = 2}");
}

TEST_F(Products, FuseWithTheirEpilogues) {
  for (const Placement placement : {Placement::Aligned, Placement::Unaligned}) {
    const KernelLibrary kernels = on_device(placement);
    for (const FusedProgram& program : fused_programs()) {
      for (const DType dtype : {DType::F32, DType::F16, DType::BF16})
        EXPECT_EQ(difference_when_fused(program, dtype, kernels), "") << to_string(dtype) << " of\n"
                                                                      << program.body;
    }
  }
}

TEST_F(Products, MayOverwriteTheirResidual) {
  const Attrs window = {{"kernel_size", Ints{3, 1}},
                        {"strides", Ints{1, 1}},
                        {"dilations", Ints{1, 1}},
                        {"paddings", Ints{1, 0}},
                        {"groups", 1}};
  std::vector<Answer> uses = {
      {"fused_matmul", {random({1, 64}), random({1, 8, 64}), random({8}), random({1, 8})}},
      {"fused_matmul", {random({9, 5}), random({1, 8, 5}), random({8}), random({9, 8})}},
      {"fused_conv2d",
       {random({1, 4, 4, 4}), random({1, 8, 12}), random({8}), random({1, 4, 4, 8})},
       window}};
  for (Answer& use : uses) {
    for (const char* activation : {"none", "tanh"}) {
      use.attrs.set("columns", 8);
      use.attrs.set("panel_width", 0);
      use.attrs.set("transposed", true);
      use.attrs.set("activation", activation);
      const Tensor apart = ops_test::run(use, on_device())[0];

      const cuda::Kernel kernel = *cuda::device_kernels().bind(signature_of(use), context());
      std::vector<std::shared_ptr<void>> memory;
      std::vector<const void*> operands(7);
      for (size_t i = 0; i < use.operands.size(); ++i)
        operands[i] = memory.emplace_back(upload(*use.operands[i])).get();
      void* const result = memory.back().get();
      const auto workspace = context().upload(std::vector<char>(kernel.workspace_bytes));
      kernel.enqueue(
          {operands.data(), &result, workspace.get(), stream(), context().fault_sink(1), context()});
      EXPECT_EQ(ops_test::difference(download(result, DType::F32, apart.shape()), apart), "")
          << use.op << activation;
    }
  }
}

TEST_F(Products, ConvolveABatchThatIsTooLargeInParts) {
  const Answer use{"conv2d", {random({6, 2, 5, 5}), random({4, 2, 3, 3})}};
  const ConvGeometry geometry = conv_geometry(signature_of(use));
  // Three images fit, but the second three would not be aligned.
  const auto conv = cuda::CudnnConvolution::choose(geometry, false, DType::F32, context(), 150);
  ASSERT_TRUE(conv);
  const Tensor expected = ops_test::run(use)[0];
  const auto x = upload(*use.operands[0]), filter = upload(*use.operands[1]),
             out = upload(Tensor(DType::F32, expected.shape()));
  const auto workspace = context().upload(std::vector<char>(conv->workspace_bytes()));
  ASSERT_TRUE(conv->enqueue({x.get(), filter.get(), out.get()}, workspace.get(), context()));
  EXPECT_EQ(ops_test::difference(download(out.get(), DType::F32, expected.shape()), expected), "");
  EXPECT_FALSE(cuda::CudnnConvolution::choose(geometry, false, DType::F32, context(), 49));
}

}  // namespace
}  // namespace pirogue::device_test
