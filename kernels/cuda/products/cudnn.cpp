// A transposed convolution is what cuDNN calls the backward pass for the data, of the convolution that leads
// from our result to our input.

#include "kernels/cuda/products/cudnn.h"

#include <cudnn.h>

#include <algorithm>
#include <mutex>

#include "ir/error.h"
#include "kernels/cuda/capture_mutex.h"
#include "kernels/cuda/element.h"

namespace pirogue::cuda {
namespace {

void check_cudnn(cudnnStatus_t status, const char* call) {
  if (status != CUDNN_STATUS_SUCCESS) fail_run("{} failed: {}", call, cudnnGetErrorString(status));
}

// Fails on every other error.
bool is_supported(cudnnStatus_t status, const char* call) {
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return false;
  check_cudnn(status, call);
  return true;
}

template <class Pointer, cudnnStatus_t (*kCreate)(Pointer*), cudnnStatus_t (*kDestroy)(Pointer)>
class Owned {
 public:
  explicit Owned(const char* call = "making a cuDNN descriptor") { check_cudnn(kCreate(&pointer_), call); }
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  // This fails only on a device that has failed already, which another call has reported.
  ~Owned() { kDestroy(pointer_); }

  operator Pointer() const { return pointer_; }

 private:
  Pointer pointer_ = nullptr;
};

using TensorDescriptor =
    Owned<cudnnTensorDescriptor_t, cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor>;
using FilterDescriptor =
    Owned<cudnnFilterDescriptor_t, cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor>;
using WindowDescriptor =
    Owned<cudnnConvolutionDescriptor_t, cudnnCreateConvolutionDescriptor, cudnnDestroyConvolutionDescriptor>;
using ActivationDescriptor =
    Owned<cudnnActivationDescriptor_t, cudnnCreateActivationDescriptor, cudnnDestroyActivationDescriptor>;

cudnnStatus_t destroy_handle(cudnnHandle_t handle) {
  const std::unique_lock no_captures(capture_mutex());
  return cudnnDestroy(handle);
}

struct CudnnHandle : Owned<cudnnHandle_t, cudnnCreate, destroy_handle> {
  explicit CudnnHandle(Context& context) : Owned("cudnnCreate") {
    check_cudnn(cudnnSetStream(*this, context.stream()), "cudnnSetStream");
  }
};

cudnnDataType_t cudnn_type(DType dtype) {
  return dtype == DType::F16    ? CUDNN_DATA_HALF
         : dtype == DType::BF16 ? CUDNN_DATA_BFLOAT16
         : dtype == DType::F32  ? CUDNN_DATA_FLOAT
                                : CUDNN_DATA_DOUBLE;
}

cudnnTensorFormat_t format_of(const Image& image) {
  return image.channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW;
}

// For the library's widest accesses. Takes addresses and distances in bytes.
template <class... Ts>
bool all_aligned(Ts... values) {
  return widest_access(values...) == 16;
}

}  // namespace

// The descriptors for one part of the batch. Each call has its own, since ranks share a kernel.
class CudnnConvolution::Call {
 public:
  Call(const CudnnConvolution& conv, Context& context)
      : conv_(conv), handle_(context.resource<CudnnHandle>()) {
    const ConvGeometry& part = conv.part_;
    const SlidingAxis& down = part.axes[0];
    const SlidingAxis& across = part.axes[1];
    describe(input_, part.input);
    describe(output_, part.output);
    const int64_t outer = conv.transposed_ ? part.input.channels : part.output.channels;
    const int64_t inner = conv.transposed_ ? part.output.channels : part.input.channels;
    check_cudnn(cudnnSetFilter4dDescriptor(filter_, cudnn_type(conv.dtype_), format_of(part.input), outer,
                                           inner / part.groups, down.kernel, across.kernel),
                "cudnnSetFilter4dDescriptor");
    check_cudnn(cudnnSetConvolution2dDescriptor(
                    window_, down.pad_before, across.pad_before, down.stride, across.stride, down.dilation,
                    across.dilation, CUDNN_CROSS_CORRELATION,
                    conv.dtype_ == DType::F64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT),
                "cudnnSetConvolution2dDescriptor");
    check_cudnn(cudnnSetConvolutionGroupCount(window_, part.groups), "cudnnSetConvolutionGroupCount");
    // The default rounds f32 to TF32.
    const cudnnMathType_t math = byte_size(conv.dtype_) == 2                ? CUDNN_TENSOR_OP_MATH
                                 : conv.dtype_ == DType::F32 && !conv.tf32_ ? CUDNN_FMA_MATH
                                                                            : CUDNN_DEFAULT_MATH;
    check_cudnn(cudnnSetConvolutionMathType(window_, math), "cudnnSetConvolutionMathType");
  }

  // These three return whether the library takes the call.

  bool find_workspace(size_t& bytes) const {
    if (conv_.transposed_) {
      return is_supported(cudnnGetConvolutionBackwardDataWorkspaceSize(handle_, filter_, input_, window_,
                                                                       output_, backward_algorithm(), &bytes),
                          "cudnnGetConvolutionBackwardDataWorkspaceSize");
    }
    return is_supported(cudnnGetConvolutionForwardWorkspaceSize(handle_, input_, filter_, window_, output_,
                                                                forward_algorithm(), &bytes),
                        "cudnnGetConvolutionForwardWorkspaceSize");
  }

  // Leaves in the epilogue what it has not done.
  bool enqueue_plain(ProductOperands& operands, void* workspace) const {
    const bool adds = operands.epilogue.residual == operands.out;
    const bool taken =
        conv_.transposed_
            ? is_supported(
                  cudnnConvolutionBackwardData(handle_, number(true), filter_, operands.y, input_, operands.x,
                                               window_, backward_algorithm(), workspace,
                                               conv_.workspace_bytes_, number(adds), output_, operands.out),
                  "cudnnConvolutionBackwardData")
            : is_supported(
                  cudnnConvolutionForward(handle_, number(true), input_, operands.x, filter_, operands.y,
                                          window_, forward_algorithm(), workspace, conv_.workspace_bytes_,
                                          number(adds), output_, operands.out),
                  "cudnnConvolutionForward");
    if (taken && adds) operands.epilogue.residual = nullptr;
    return taken;
  }

  bool enqueue_fused(ProductOperands& operands, void* workspace) const {
    Epilogue& epilogue = operands.epilogue;
    if (!can_fuse(epilogue)) return false;
    const bool rectifies = epilogue.is_relu();
    TensorDescriptor bias;
    describe(bias, {1, conv_.part_.output.channels, 1, 1, conv_.part_.output.channels_last});
    ActivationDescriptor activation;
    check_cudnn(cudnnSetActivationDescriptor(activation,
                                             rectifies ? CUDNN_ACTIVATION_RELU : CUDNN_ACTIVATION_IDENTITY,
                                             CUDNN_PROPAGATE_NAN, 0),
                "cudnnSetActivationDescriptor");
    const bool adds = epilogue.residual != nullptr;
    if (!is_supported(cudnnConvolutionBiasActivationForward(
                          handle_, number(true), input_, operands.x, filter_, operands.y, window_,
                          forward_algorithm(), workspace, conv_.workspace_bytes_, number(adds), output_,
                          adds ? epilogue.residual : operands.out, bias, epilogue.bias, activation, output_,
                          operands.out),
                      "cudnnConvolutionBiasActivationForward")) {
      return false;
    }
    epilogue = {};
    return true;
  }

 private:
  // Only where the library documents it, and where it spares us a pass over the result.
  bool can_fuse(const Epilogue& epilogue) const {
    const bool does_all =
        epilogue.scale == nullptr && (epilogue.is_relu() || epilogue.activation == Epilogue::kNone);
    return does_all && epilogue.bias != nullptr && all_aligned(epilogue.bias, epilogue.residual) &&
           !conv_.transposed_ && conv_.part_.groups == 1 &&
           (conv_.dtype_ == DType::F32 || conv_.dtype_ == DType::F16) &&
           forward_algorithm() == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
  }

  cudnnConvolutionFwdAlgo_t forward_algorithm() const {
    return static_cast<cudnnConvolutionFwdAlgo_t>(conv_.algorithm_);
  }
  cudnnConvolutionBwdDataAlgo_t backward_algorithm() const {
    return static_cast<cudnnConvolutionBwdDataAlgo_t>(conv_.algorithm_);
  }

  // 1 or 0, in the type of the library's scaling factors.
  const void* number(bool is_one) const {
    static constexpr float kNarrow[] = {0, 1};
    static constexpr double kWide[] = {0, 1};
    return conv_.dtype_ == DType::F64 ? static_cast<const void*>(&kWide[is_one ? 1 : 0])
                                      : &kNarrow[is_one ? 1 : 0];
  }

  void describe(const TensorDescriptor& tensor, const Image& image) const {
    check_cudnn(cudnnSetTensor4dDescriptor(tensor, format_of(image), cudnn_type(conv_.dtype_), image.batch,
                                           image.channels, image.height, image.width),
                "cudnnSetTensor4dDescriptor");
  }

  const CudnnConvolution& conv_;
  cudnnHandle_t handle_;
  TensorDescriptor input_, output_;
  FilterDescriptor filter_;
  WindowDescriptor window_;
};

bool CudnnConvolution::is_evenly_padded(const SlidingAxis& axis, bool transposed) {
  const int64_t room = (transposed ? axis.output : axis.input) + 2 * axis.pad_before - axis.span();
  return axis.pad_before >= 0 && room >= 0 &&
         room / axis.stride + 1 == (transposed ? axis.input : axis.output);
}

std::optional<CudnnConvolution> CudnnConvolution::choose(const ConvGeometry& geometry, bool transposed,
                                                         DType dtype, Context& context,
                                                         int64_t most_elements) {
  const int64_t input = geometry.input.batch_stride(), output = geometry.output.batch_stride();
  const int64_t weights = geometry.input.channels / geometry.groups * geometry.output.channels *
                          geometry.axes[0].kernel * geometry.axes[1].kernel;
  if (std::min({input, output, geometry.input.batch}) == 0 ||
      std::max({input, output, weights}) > most_elements)
    return std::nullopt;
  for (const SlidingAxis& axis : geometry.axes) {
    const int64_t padded = std::max(axis.input, axis.output) + 2 * axis.pad_before;
    if (!is_evenly_padded(axis, transposed) || padded > kMostElements) return std::nullopt;
  }

  CudnnConvolution conv;
  int64_t images = std::min(geometry.input.batch, most_elements / std::max(input, output));
  const auto starts_aligned = [&](int64_t elements) {
    return all_aligned(images * elements * byte_size(dtype));
  };
  if (images < geometry.input.batch) {
    while (images > 0 &&
           (geometry.input.batch % images != 0 || !starts_aligned(input) || !starts_aligned(output)))
      --images;
    if (images == 0) return std::nullopt;
  }
  conv.part_ = geometry;
  conv.part_.input.batch = conv.part_.output.batch = images;
  conv.parts_ = geometry.input.batch / images;
  conv.transposed_ = transposed;
  conv.dtype_ = dtype;
  conv.tf32_ = context.precision() == Precision::TF32;

  // The faster first. Backward algorithm 0 adds in no fixed order.
  const std::vector<int> algorithms = transposed
                                          ? std::vector<int>{CUDNN_CONVOLUTION_BWD_DATA_ALGO_1}
                                          : std::vector<int>{CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
                                                             CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM};
  for (const int algorithm : algorithms) {
    conv.algorithm_ = algorithm;
    if (Call(conv, context).find_workspace(conv.workspace_bytes_)) return conv;
  }
  return std::nullopt;
}

std::optional<Epilogue> CudnnConvolution::enqueue(const ProductOperands& operands, void* workspace,
                                                  Context& context) const {
  if (!all_aligned(operands.x, operands.y, operands.out)) return std::nullopt;
  const Call call(*this, context);
  const int64_t input_bytes = part_.input.type(dtype_).byte_size(),
                output_bytes = part_.output.type(dtype_).byte_size();
  std::optional<bool> fuses;  // as the first part turns out
  Epilogue rest = operands.epilogue;
  for (int64_t index = 0; index < parts_; ++index) {
    ProductOperands part = operands;
    part.x = static_cast<const std::byte*>(part.x) + index * input_bytes;
    part.out = static_cast<std::byte*>(part.out) + index * output_bytes;
    const void*& residual = part.epilogue.residual;
    if (residual != nullptr) residual = static_cast<const std::byte*>(residual) + index * output_bytes;
    if (!fuses) {
      fuses = call.enqueue_fused(part, workspace);
      if (!*fuses && !call.enqueue_plain(part, workspace)) return std::nullopt;
      rest = part.epilogue;
    } else if (!(*fuses ? call.enqueue_fused(part, workspace) : call.enqueue_plain(part, workspace))) {
      fail_run("cuDNN took one part of a batch, and refused an equal one");
    }
  }
  return rest;
}

}  // namespace pirogue::cuda
