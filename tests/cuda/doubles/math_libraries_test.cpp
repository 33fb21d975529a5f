// The doubles of cuBLASLt and cuDNN give results that were worked out by hand, and refuse misuse.

#include <cublasLt.h>
#include <gmock/gmock.h>

#include "kernels/cuda/products/cudnn.h"
#include "tests/cuda/doubles/simulator.h"
#include "tests/cuda/kernels/harness.h"

namespace pirogue::simulated {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr float kOne = 1, kZero = 0;

class LibraryDouble : public device_test::DeviceTest {
 protected:
  float* on_gpu(const std::vector<float>& values) {
    return memory_.emplace_back(context().upload(values)).get();
  }

  std::vector<float> read(const float* data, int64_t count) {
    const Tensor tensor = download(data, DType::F32, {count});
    return {tensor.values<float>().begin(), tensor.values<float>().end()};
  }

  static void expect_misuse(bool refused, const std::string& rule) {
    EXPECT_TRUE(refused) << rule;
    EXPECT_THAT(take_misuses(), ElementsAre(HasSubstr(rule)));
  }

 private:
  std::vector<std::shared_ptr<float>> memory_;
};

class CublasDouble : public LibraryDouble {
 protected:
  // D[2, 2] = relu(A[2, depth] B[depth, 2] + C + bias).
  struct Call {
    float *a, *b, *c, *d, *bias, *workspace;
    int64_t depth = 3;
    int64_t a_leading = 2;
    int64_t b_rows = depth;
    cudaDataType_t b_type = CUDA_R_32F;
    cublasComputeType_t compute = CUBLAS_COMPUTE_32F;
    uint32_t epilogue = CUBLASLT_EPILOGUE_RELU_BIAS;
    size_t workspace_bytes = 1024;
  };

  Call proper() {
    return {on_gpu({1, 2, 3, 4, 5, 6}),
            on_gpu({1, 0, -1, 2, 1, 0}),
            on_gpu({10, 0, 0, 0}),
            on_gpu({0, 0, 0, 0}),
            on_gpu({1, 2}),
            on_gpu(std::vector<float>(256))};
  }

  bool run(const Call& call) {
    cublasLtHandle_t handle = nullptr;
    cublasLtCreate(&handle);
    const std::unique_ptr<cublasLtContext, decltype(&cublasLtDestroy)> owner(handle, cublasLtDestroy);
    cublasLtMatmulDescOpaque_t operation;
    cublasLtMatmulDescInit(&operation, call.compute, CUDA_R_32F);
    cublasLtMatmulDescSetAttribute(&operation, CUBLASLT_MATMUL_DESC_EPILOGUE, &call.epilogue,
                                   sizeof call.epilogue);
    cublasLtMatmulDescSetAttribute(&operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &call.bias,
                                   sizeof call.bias);
    cublasLtMatrixLayoutOpaque_t a, b, d;
    cublasLtMatrixLayoutInit(&a, CUDA_R_32F, 2, call.depth, call.a_leading);
    cublasLtMatrixLayoutInit(&b, call.b_type, call.b_rows, 2, call.b_rows);
    cublasLtMatrixLayoutInit(&d, CUDA_R_32F, 2, 2, 2);
    cublasLtMatmulPreferenceOpaque_t preference;
    cublasLtMatmulPreferenceInit(&preference);
    const uint64_t most = 1024;
    cublasLtMatmulPreferenceSetAttribute(&preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &most,
                                         sizeof most);
    cublasLtMatmulHeuristicResult_t choice;
    int found = 0;
    return cublasLtMatmulAlgoGetHeuristic(handle, &operation, &a, &b, &d, &d, &preference, 1, &choice,
                                          &found) == CUBLAS_STATUS_SUCCESS &&
           cublasLtMatmul(handle, &operation, &kOne, call.a, &a, call.b, &b, &kOne, call.c, &d, call.d, &d,
                          &choice.algo, call.workspace, call.workspace_bytes,
                          stream()) == CUBLAS_STATUS_SUCCESS;
  }

  template <class Change>
  void expect_refused(const std::string& rule, const Change& change) {
    Call call = proper();
    change(call);
    expect_misuse(!run(call), rule);
  }
};

TEST_F(CublasDouble, MultipliesColumnMajorMatrices) {
  const Call call = proper();
  ASSERT_TRUE(run(call));
  EXPECT_THAT(read(call.d, 4), ElementsAre(7, 0, 6, 10));
}

TEST_F(CublasDouble, RefusesMisuse) {
  alignas(256) float on_host[6] = {};
  expect_refused("leading dimension", [](Call& call) { call.a_leading = 1; });
  expect_refused("past the end", [](Call& call) { call.a_leading = 3; });
  expect_refused("sizes do not match", [](Call& call) { call.b_rows = 2; });
  expect_refused("types differ", [](Call& call) { call.b_type = CUDA_R_16F; });
  expect_refused("do not go together", [](Call& call) { call.compute = CUBLAS_COMPUTE_64F; });
  expect_refused("no such epilogue", [](Call& call) { call.epilogue |= CUBLASLT_EPILOGUE_GELU; });
  expect_refused("less aligned", [](Call& call) { call.a = call.workspace + 1; });
  expect_refused("A is not device memory", [&](Call& call) { call.a = on_host; });
  expect_refused("bias is not device memory", [](Call& call) { call.bias = nullptr; });
  expect_refused("D overlaps", [](Call& call) { call.d = call.b; });
  expect_refused("256 bytes", [](Call& call) { call.workspace += 4; });
  expect_refused("workspace is too small", [](Call& call) {
    call.depth = call.b_rows = 64;
    call.workspace_bytes = 16;
  });
  cublasLtMatmulDescOpaque_t operation{};
  const uint64_t wide = 0;
  expect_misuse(cublasLtMatmulDescSetAttribute(&operation, CUBLASLT_MATMUL_DESC_TRANSA, &wide, 4) !=
                    CUBLAS_STATUS_SUCCESS,
                "not initialized");
  cublasLtMatmulDescInit(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  expect_misuse(cublasLtMatmulDescSetAttribute(&operation, CUBLASLT_MATMUL_DESC_TRANSA, &wide, 8) !=
                    CUBLAS_STATUS_SUCCESS,
                "wrong size");
}

// An image of [1, 1, 1, 4], a filter of [1, 1, 1, 2] and a result of [1, 1, 1, 3], until a test changes them.
class CudnnDouble : public LibraryDouble {
 protected:
  void SetUp() override {
    LibraryDouble::SetUp();
    reset();
  }

  void reset() {
    conv_ = {{1, 1, 1, 4}, {1, 1, 1, 3}, 1, {{1, 1}, {4, 3, 2}}};
    operands_ = {on_gpu({1, 2, 4, 1 + 0x1p-12F}), on_gpu({-1, 2}), y_ = on_gpu({0, 0, 0})};
    workspace_ = on_gpu(std::vector<float>(256));
  }

  bool convolve(bool transposed = false) {
    const std::optional<cuda::Method> method =
        cuda::cudnn_methods(conv_, transposed, DType::F32, operands_.epilogue, context())[0]();
    return method && method->enqueue(operands_, workspace_, context());
  }

  void expect_refused(const std::string& rule) {
    EXPECT_FALSE(convolve()) << rule;
    EXPECT_THAT(take_misuses(), ::testing::Contains(HasSubstr(rule)));
    reset();
  }

  ConvGeometry conv_;
  cuda::ProductOperands operands_{};
  float *y_ = nullptr, *workspace_ = nullptr;
};

TEST_F(CudnnDouble, ConvolvesInTf32OnTheTensorCores) {
  ASSERT_TRUE(convolve());
  EXPECT_THAT(read(y_, 3), ElementsAre(3, 6, -2 + 0x1p-11F));
  set_precision(Precision::TF32);
  operands_.epilogue = {.bias = on_gpu({0.5}),
                        .residual = on_gpu({10, 20, 0}),
                        .activation = cuda::Epilogue::kClip,
                        .beta = INFINITY};
  ASSERT_TRUE(convolve());
  EXPECT_THAT(read(y_, 3), ElementsAre(13.5, 26.5, 0));
  operands_.epilogue = {};
  ASSERT_TRUE(convolve());
  EXPECT_THAT(read(y_, 3), ElementsAre(3, 6, -2));
  conv_ = {{1, 1, 1, 3}, {1, 1, 1, 4}, 1, {{1, 1}, {3, 4, 2}}};
  float* x = on_gpu({0, 0, 0, 0});
  operands_ = {y_, operands_.y, x};
  ASSERT_TRUE(convolve(true));
  EXPECT_THAT(read(x, 4), ElementsAre(-3, 0, 14, -4));
}

TEST_F(CudnnDouble, RefusesMisuse) {
  alignas(16) float on_host[4] = {};
  conv_.output.width = 2;
  expect_refused("wrong size");
  conv_.input.channels = 3;
  conv_.groups = 2;
  expect_refused("groups");
  operands_.x = on_host;
  expect_refused("not device memory");
  workspace_ += 1;
  expect_refused("not aligned");
  operands_.x = y_ = on_gpu({0, 0, 0, 0});
  operands_.out = y_;
  expect_refused("overlaps");
}

}  // namespace
}  // namespace pirogue::simulated
