// How products and convolutions use cuBLASLt and cuDNN, and do without them.

#include "kernels/cuda/products/method.h"
#include "tests/cuda/doubles/math_libraries.h"
#include "tests/cuda/kernels/fused_programs.h"

namespace pirogue::device_test {
namespace {

using simulated::library_calls;
using simulated::Support;
using LibraryUse = DeviceTest;

TEST_F(LibraryUse, ResultsStayWhateverTheLibrariesRefuse) {
  for (const Support support : {Support::NoEpilogues, Support::NothingWhenRun, Support::Nothing}) {
    set_precision(Precision::F32);  // a new context has chosen no methods yet
    const KernelLibrary kernels = on_device();
    const simulated::ScopedSupport scope(support);
    library_calls() = {};
    for (const FusedProgram& program : fused_programs()) {
      for (const DType dtype : {DType::F32, DType::F16})
        EXPECT_EQ(difference_when_fused(program, dtype, kernels), "") << program.body;
    }
    expect_as_reference("matmul", "f64[3, 35, 17], f64[3, 19, 35] {transpose_x = true, transpose_y = true}");
    expect_as_reference("einsum", R"(bf16[3, 5, 6], bf16[6, 3, 4] {equation = "hts,shd->thd"})");
    EXPECT_EQ(library_calls().with_epilogue, 0);
    EXPECT_EQ(library_calls().plain > 0, support == Support::NoEpilogues);
    EXPECT_EQ(context().fallbacks() > 0, support != Support::NoEpilogues);
  }
}

TEST_F(LibraryUse, AReluThatDropsNansIsNotUsed) {
  const simulated::ScopedSupport scope(Support::ReluDropsNans);
  EXPECT_EQ(relu_of_nan_difference(on_device()), "");
}

TEST_F(LibraryUse, TimingPassesOverAMethodThatRefusesAndChoosesOnce) {
  int calls[2] = {};
  const auto method = [&](int index) {
    return cuda::only({[&, index](const cuda::ProductOperands&, void*, cuda::Context&) {
                         ++calls[index];
                         return index == 1;
                       },
                       static_cast<size_t>(index)});
  };
  const auto chosen = [&](const std::string& key) {
    return cuda::choose_method({key, DType::F32, 4, 4}, {method(0), method(1)}, context())->workspace_bytes;
  };
  EXPECT_EQ(chosen("untimed"), 0);
  EXPECT_EQ(calls[0] + calls[1], 0);
  context().times_methods = true;
  EXPECT_EQ(chosen("timed"), 1);
  const int tried = calls[0] + calls[1];
  EXPECT_EQ(chosen("timed"), 1);
  EXPECT_EQ(calls[0] + calls[1], tried);
}

TEST_F(LibraryUse, EachFormIsOneCall) {
  Random random(1);
  const auto calls = [&](const char* op, const std::string& text) {
    library_calls() = {};
    ops_test::run(make_use(op, text, random), on_device());
    return std::pair(library_calls().plain, library_calls().with_epilogue);
  };
  const std::pair<int64_t, int64_t> none{0, 0}, plain{1, 0}, fused{0, 1};
  EXPECT_EQ(calls("matmul", "f32[2, 1, 5, 7], f32[1, 3, 7, 4]"), plain);
  EXPECT_EQ(calls("einsum", R"(f16[2, 5, 3, 4], f16[2, 6, 3, 4] {equation = "bthd,bshd->bhts"})"), plain);
  EXPECT_EQ(calls("matmul", "f32[1, 64], f32[9, 64] {transpose_y = true}"), none);
  EXPECT_EQ(
      calls("conv2d", "f32[1, 6, 6, 3], f32[4, 3, 3, 3] {paddings = [0, 1, 2, 0], data_format = \"NHWC\"}"),
      plain);
  EXPECT_EQ(calls("conv2d_transpose", "bf16[1, 4, 5, 5], bf16[4, 3, 3, 3] {strides = [2, 2], groups = 2}"),
            plain);
  const std::string unpacked = "columns = 8, panel_width = 0, transposed = true";
  EXPECT_EQ(calls("fused_matmul", "f32[9, 4], f32[1, 8, 4], f32[8], f32[9, 8] {" + unpacked + "}"), fused);
  EXPECT_EQ(calls("fused_matmul", "f16[9, 4], f16[1, 8, 4] {activation = \"gelu_tanh\", " + unpacked + "}"),
            fused);
  EXPECT_EQ(calls("fused_matmul", "f32[9, 4], f32[1, 8, 4] {activation = \"gelu_tanh\", " + unpacked + "}"),
            plain);
  EXPECT_EQ(calls("fused_conv2d",
                  "f32[1, 5, 5, 2], f32[1, 8, 18], f32[8] {kernel_size = [3, 3], strides = [1, 1], dilations "
                  "= [1, 1], paddings = [0, 0], groups = 1, " +
                      unpacked + "}"),
            fused);
}

TEST_F(LibraryUse, Tf32RoundsOnlyWhenItIsAskedFor) {
  const Tensor x = Tensor::of<float>({1, 1, 1, 1}, {1 + 0x1p-12F}),
               one = Tensor::of<float>({1, 1, 1, 1}, {1});
  for (const Precision precision : {Precision::F32, Precision::TF32, Precision::F16}) {
    set_precision(precision);
    for (const char* op : {"matmul", "conv2d", "conv2d_transpose"}) {
      const Tensor result = ops_test::run({op, {x, one}}, on_device())[0];
      EXPECT_EQ(result.values<float>()[0], precision == Precision::TF32 ? 1 : 1 + 0x1p-12F) << op;
    }
  }
}

}  // namespace
}  // namespace pirogue::device_test
