// cuBLASLt has its epilogues only for column-major matrices. A row-major matrix is the column-major form of
// its transpose, so it is asked for transpose(out) = transpose(y) transpose(x): its A is our y, and its rows
// are our columns.

#include "kernels/cuda/products/cublas.h"

#include <cublasLt.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "ir/support/error.h"
#include "kernels/cuda/element.h"
#include "kernels/cuda/runtime/capture.h"

namespace pirogue::cuda {
namespace {

// What NVIDIA advises for Hopper.
constexpr size_t kMostWorkspaceBytes = size_t{32} << 20;
// Some of the library's kernels lay the batch along a dim of the grid that ends at 65,535. A power of two
// keeps every part of a longer batch as aligned as the first.
constexpr int64_t kLongestBatch = 1 << 15;

void check_cublas(cublasStatus_t status, const char* call) {
  if (status != CUBLAS_STATUS_SUCCESS) fail_run("{} failed: {}", call, cublasLtGetStatusName(status));
}

struct CublasHandle {
  explicit CublasHandle(Context& /*context*/) { check_cublas(cublasLtCreate(&handle), "cublasLtCreate"); }
  CublasHandle(const CublasHandle&) = delete;
  CublasHandle& operator=(const CublasHandle&) = delete;
  // This fails only on a device that has failed already, which another call has reported.
  ~CublasHandle() {
    const std::unique_lock no_captures(capture_mutex());
    cublasLtDestroy(handle);
  }

  cublasLtHandle_t handle = nullptr;
};

template <class T>
void set(cublasLtMatmulDescOpaque_t& operation, cublasLtMatmulDescAttributes_t attribute, T value) {
  check_cublas(cublasLtMatmulDescSetAttribute(&operation, attribute, &value, sizeof value),
               "cublasLtMatmulDescSetAttribute");
}

template <class T>
void set(cublasLtMatrixLayoutOpaque_t& layout, cublasLtMatrixLayoutAttribute_t attribute, T value) {
  check_cublas(cublasLtMatrixLayoutSetAttribute(&layout, attribute, &value, sizeof value),
               "cublasLtMatrixLayoutSetAttribute");
}

template <class T>
void set(cublasLtMatmulPreferenceOpaque_t& preference, cublasLtMatmulPreferenceAttributes_t attribute,
         T value) {
  check_cublas(cublasLtMatmulPreferenceSetAttribute(&preference, attribute, &value, sizeof value),
               "cublasLtMatmulPreferenceSetAttribute");
}

cudaDataType_t cublas_type(DType dtype) {
  return dtype == DType::F16    ? CUDA_R_16F
         : dtype == DType::BF16 ? CUDA_R_16BF
         : dtype == DType::F32  ? CUDA_R_32F
                                : CUDA_R_64F;
}

bool fits_the_library(const ProductShape& shape) {
  const auto sizes = {shape.rows,     shape.columns,  shape.depth,     shape.batch,
                      shape.x.stride, shape.y.stride, shape.out.stride};
  return std::min(sizes) > 0 && std::max(sizes) <= INT32_MAX;
}

constexpr int kMostAlgorithms = 4;

// How much of the epilogue the library is asked for. It always adds the residual.
enum class Fusing : uint8_t { Nothing, Bias, Activation };

struct CublasProduct {
  ProductShape shape;
  DType dtype;
  bool tf32;
  Fusing fusing;
  int rank = 0;  // among the algorithms that the library advises

  // The library's GELU is the one with tanh, of no stated precision: the GPU's own tanh has only 11 bits.
  bool takes_activation(const Epilogue& epilogue) const {
    const bool rounds_anyway = tf32 || byte_size(dtype) == 2;
    return epilogue.activates_first() &&
           (epilogue.is_relu() || (epilogue.activation == Epilogue::kGeluTanh && rounds_anyway));
  }
};

// The descriptors of one call. They live where it does, and need no destroying.
class CublasCall {
 public:
  CublasCall(const CublasProduct& product, const ProductOperands& operands)
      : product_(product), operands_(operands), rest_(operands.epilogue) {
    const ProductShape& shape = product.shape;
    const bool wide = product.dtype == DType::F64;
    const cublasComputeType_t compute = wide           ? CUBLAS_COMPUTE_64F
                                        : product.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                       : CUBLAS_COMPUTE_32F;
    check_cublas(cublasLtMatmulDescInit(&operation_, compute, wide ? CUDA_R_64F : CUDA_R_32F),
                 "cublasLtMatmulDescInit");
    set<int32_t>(operation_, CUBLASLT_MATMUL_DESC_TRANSA, shape.y.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set<int32_t>(operation_, CUBLASLT_MATMUL_DESC_TRANSB, shape.x.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    describe(y_, shape.y, shape.depth, shape.columns);
    describe(x_, shape.x, shape.rows, shape.depth);
    describe(out_, shape.out, shape.rows, shape.columns);
    rest_.residual = nullptr;
    if (product.fusing != Fusing::Nothing) take_bias_and_activation();
  }
  CublasCall(const CublasCall&) = delete;
  CublasCall& operator=(const CublasCall&) = delete;

  const Epilogue& rest() const { return rest_; }
  size_t workspace_bytes() const { return choice_.workspaceSize; }

  // Returns how many algorithms there are, and takes that of the product's rank, or else the last.
  int choose(cublasLtHandle_t handle, size_t workspace_limit) {
    const ProductShape& shape = product_.shape;
    cublasLtMatmulPreferenceOpaque_t preference;
    check_cublas(cublasLtMatmulPreferenceInit(&preference), "cublasLtMatmulPreferenceInit");
    set<uint64_t>(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_limit);
    // The other ways to split the depth keep partial sums in the result's type.
    set<uint32_t>(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                  CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(operands_.y, shape.y));
    set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(operands_.x, shape.x));
    set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment(addend(), shape.out));
    set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment(operands_.out, shape.out));
    int found = 0;
    cublasLtMatmulHeuristicResult_t advice[kMostAlgorithms];
    const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
        handle, &operation_, &y_, &x_, &out_, &out_, &preference, product_.rank + 1, advice, &found);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return 0;
    check_cublas(status, "cublasLtMatmulAlgoGetHeuristic");
    if (found == 0 || advice[found - 1].state != CUBLAS_STATUS_SUCCESS) return 0;
    choice_ = advice[found - 1];
    return found;
  }

  // Returns false if the library refuses the algorithm after all.
  bool enqueue(cublasLtHandle_t handle, void* workspace, cudaStream_t stream) {
    const float narrow[] = {0, 1};
    const double wide[] = {0, 1};
    const auto number = [&](int value) {
      return product_.dtype == DType::F64 ? static_cast<const void*>(&wide[value]) : &narrow[value];
    };
    const cublasStatus_t status = cublasLtMatmul(
        handle, &operation_, number(1), operands_.y, &y_, operands_.x, &x_,
        number(operands_.epilogue.residual != nullptr ? 1 : 0), addend(), &out_, operands_.out, &out_,
        &choice_.algo, workspace_bytes() > 0 ? workspace : nullptr, workspace_bytes(), stream);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return false;
    check_cublas(status, "cublasLtMatmul");
    return true;
  }

 private:
  const void* addend() const {
    return operands_.epilogue.residual != nullptr ? operands_.epilogue.residual : operands_.out;
  }

  // That of every matrix of the batch, up to the 16 bytes that any algorithm needs. So the choice, and with
  // it the rounding, is the same wherever an aligned tensor lies.
  uint32_t alignment(const void* address, const MatrixLayout& layout) const {
    const int64_t step = product_.shape.batch > 1 ? layout.batch_stride * byte_size(product_.dtype) : 0;
    return static_cast<uint32_t>(widest_access(address, step));
  }

  void describe(cublasLtMatrixLayoutOpaque_t& described, const MatrixLayout& layout, int64_t height,
                int64_t width) const {
    check_cublas(
        cublasLtMatrixLayoutInit(&described, cublas_type(product_.dtype), layout.transposed ? height : width,
                                 layout.transposed ? width : height, layout.stride),
        "cublasLtMatrixLayoutInit");
    if (product_.shape.batch == 1) return;
    set(described, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(product_.shape.batch));
    set<int64_t>(described, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, layout.batch_stride);
  }

  void take_bias_and_activation() {
    uint32_t taken = 0;
    if (rest_.bias != nullptr) {
      if (widest_access(rest_.bias) < 16) return;
      set(operation_, CUBLASLT_MATMUL_DESC_BIAS_POINTER, std::exchange(rest_.bias, nullptr));
      taken = CUBLASLT_EPILOGUE_BIAS;
    }
    // Only the algorithms for aligned operands have been tried on NaNs.
    const bool aligned = widest_access(operands_.x, operands_.y, operands_.out, addend()) == 16;
    if (product_.fusing == Fusing::Activation && aligned) {
      taken |= rest_.is_relu() ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_GELU;
      rest_.activation = Epilogue::kNone;
    }
    if (taken != 0) set(operation_, CUBLASLT_MATMUL_DESC_EPILOGUE, taken);
  }

  const CublasProduct& product_;
  ProductOperands operands_;
  Epilogue rest_;
  cublasLtMatmulDescOpaque_t operation_;
  cublasLtMatrixLayoutOpaque_t x_, y_, out_;
  cublasLtMatmulHeuristicResult_t choice_{};
};

// The library is asked again here because only here are the addresses known. It caches its advice, and a
// graph replays the call.
bool enqueue_product(const CublasProduct& product, size_t workspace_bytes, const ProductOperands& operands,
                     void* workspace, Context& context) {
  const ProductShape& shape = product.shape;
  cublasLtHandle_t handle = context.resource<CublasHandle>().handle;
  CublasProduct part = product;
  // A batch of several has no epilogue.
  for (int64_t first = 0; first < shape.batch; first += kLongestBatch) {
    part.shape.batch = std::min(shape.batch - first, kLongestBatch);
    const auto offset = [&](const MatrixLayout& layout) {
      return first * layout.batch_stride * byte_size(product.dtype);
    };
    CublasCall call(part, {static_cast<const std::byte*>(operands.x) + offset(shape.x),
                           static_cast<const std::byte*>(operands.y) + offset(shape.y),
                           static_cast<std::byte*>(operands.out) + offset(shape.out), operands.epilogue});
    if (call.choose(handle, workspace_bytes) == 0 || !call.enqueue(handle, workspace, context.stream()))
      return false;
    enqueue_epilogue(product.dtype, call.rest(), operands.out, shape.rows * shape.columns, shape.columns,
                     context.stream());
  }
  return true;
}

// If the library has no algorithm with a bias, it may have one without.
MethodSource algorithms_of(CublasProduct product, const Epilogue& epilogue, Context& context) {
  return [product, epilogue, &context]() mutable -> std::optional<Method> {
    const void* anywhere = stand_in_address();
    for (; product.rank < kMostAlgorithms; product.fusing = Fusing::Nothing) {
      CublasProduct part = product;
      part.shape.batch = std::min(part.shape.batch, kLongestBatch);
      CublasCall call(part, {anywhere, anywhere, const_cast<void*>(anywhere), epilogue});
      const int found = call.choose(context.resource<CublasHandle>().handle, kMostWorkspaceBytes);
      if (found > product.rank) {
        // With less room, the library would rank the later algorithms differently.
        const size_t bytes = product.rank == 0 ? call.workspace_bytes() : kMostWorkspaceBytes;
        const Method method{std::bind_front(enqueue_product, product, bytes), bytes,
                            product.fusing == Fusing::Activation && epilogue.is_relu()};
        ++product.rank;
        return method;
      }
      if (product.rank > 0 || product.fusing != Fusing::Bias) break;
    }
    return std::nullopt;
  };
}

}  // namespace

std::vector<MethodSource> cublas_methods(const ProductShape& shape, DType dtype, const Epilogue& epilogue,
                                         bool allow_tf32, Context& context) {
  if (!fits_the_library(shape)) return {};
  CublasProduct product{shape, dtype, allow_tf32 && dtype == DType::F32, Fusing::Bias};
  std::vector<MethodSource> sources = {algorithms_of(product, epilogue, context)};
  product.fusing = Fusing::Activation;
  if (product.takes_activation(epilogue))
    sources.insert(sources.begin(), algorithms_of(product, epilogue, context));
  return sources;
}

}  // namespace pirogue::cuda
