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

// TF32 would lose the 2^-12 of each element. The sizes are those for which the libraries like the tensor
// cores.
TEST_F(Products, OfF32KeepAllTheirBits) {
  const auto filled = [](const Shape& shape) {
    Tensor tensor(DType::F32, shape);
    std::fill(tensor.values<float>().begin(), tensor.values<float>().end(), 1 + 0x1p-12F);
    return tensor;
  };
  EXPECT_EQ(difference_of({"matmul", {filled({64, 64}), filled({64, 64})}}), "");
  EXPECT_EQ(difference_of({"conv2d", {filled({1, 32, 8, 8}), filled({32, 32, 3, 3})}}), "");
  EXPECT_EQ(difference_of({"conv2d_transpose", {filled({1, 32, 8, 8}), filled({32, 32, 3, 3})}}), "");
  context().times_methods = true;
  EXPECT_EQ(difference_of({"matmul", {filled({128, 96}), filled({96, 128})}}), "");
  EXPECT_EQ(
      difference_of({"conv2d", {filled({1, 8, 8, 32}), filled({32, 32, 3, 3})}, {{"data_format", "NHWC"}}}),
      "");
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

// Timing may choose any method, where otherwise the first is always taken.
TEST_F(Products, FuseByWhicheverMethodIsQuickest) {
  context().times_methods = true;
  const KernelLibrary kernels = on_device();
  for (size_t i = 0; i < fused_programs().size(); i += 3) {
    for (const DType dtype : {DType::F32, DType::F16})
      EXPECT_EQ(difference_when_fused(fused_programs()[i], dtype, kernels), "") << fused_programs()[i].body;
  }
  EXPECT_EQ(context().fallbacks(), 0);
}

TEST_F(Products, ConvolveOverSeveralTiles) {
  const auto expect = [&](const char* image, const char* filter, const char* attrs, const char* ending) {
    const FusedProgram program{
        input("x", image) + weight("w", filter) + "%small = scale(%w) {scale = 0.125}\n" +
            fmt::format("%s = conv2d(%x, %small) {{data_format = \"NHWC\", {}}}\n{}", attrs, ending),
        {"fused_conv2d"}};
    for (const Placement placement : {Placement::Aligned, Placement::Unaligned}) {
      for (const DType dtype : {DType::F16, DType::BF16})
        EXPECT_EQ(difference_when_fused(program, dtype, on_device(placement)), "") << program.body;
    }
  };
  expect("2, 9, 8, 16", "72, 16, 3, 3", "paddings = [1, 1]", "%y = relu6(%s)");
  expect("1, 19, 21, 3", "24, 3, 7, 7", "paddings = [3, 2, 3, 1], strides = [2, 2]", "%y = hardswish(%s)");
  expect("1, 10, 9, 48", "20, 24, 1, 2", "groups = 2, dilations = [1, 3], strides = [1, 2]",
         "%y = sigmoid(%s)");
  expect("1, 5, 5, 72", "8, 72, 3, 3", "paddings = [1, 1]", "%y = relu(%s)");
}

TEST_F(Products, ConvolveEachChannelWithWideWindows) {
  for (const char* filter : {"16, 1, 5, 5", "16, 1, 2, 7"}) {
    const FusedProgram program{
        input("x", "2, 7, 9, 16") + weight("w", filter) +
            R"(%y = conv2d(%x, %w) {data_format = "NHWC", groups = 16, paddings = [2, 3], strides = [2, 1]})",
        {"fused_depthwise_conv2d"}};
    for (const DType dtype : {DType::F32, DType::F16})
      EXPECT_EQ(difference_when_fused(program, dtype, on_device()), "");
  }
}

TEST_F(Products, KeepANanThroughTheirRelu) { EXPECT_EQ(relu_of_nan_difference(on_device()), ""); }

TEST_F(Products, ConvolveABatchThatIsTooLargeInParts) {
  const Answer use{"conv2d", {random({6, 2, 5, 5}), random({4, 2, 3, 3})}};
  const ConvGeometry geometry = conv_geometry(signature_of(use));
  // Three images fit, but the second three would not be aligned.
  const auto conv = cuda::cudnn_methods(geometry, false, DType::F32, {}, context(), 150).at(0)();
  ASSERT_TRUE(conv);
  const Tensor expected = ops_test::run(use)[0];
  const auto x = upload(*use.operands[0]), filter = upload(*use.operands[1]),
             out = upload(Tensor(DType::F32, expected.shape()));
  const auto workspace = context().upload(std::vector<char>(conv->workspace_bytes));
  ASSERT_TRUE(conv->enqueue({x.get(), filter.get(), out.get()}, workspace.get(), context()));
  EXPECT_EQ(ops_test::difference(download(out.get(), DType::F32, expected.shape()), expected), "");
  EXPECT_TRUE(cuda::cudnn_methods(geometry, false, DType::F32, {}, context(), 49).empty());
}

}  // namespace
}  // namespace pirogue::device_test
