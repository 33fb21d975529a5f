// The convolutions of cuDNN's double. The forward ones lead from x to y, and the backward one from y to x.

#include <cmath>
#include <cstring>

#include "tests/cuda/doubles/cudnn_descriptors.h"

namespace pirogue::simulated {
namespace {

using Tensor = cudnnTensorStruct;

// Calls `visit(offset, offset with the channels last)` for each element.
template <class Visit>
void for_each_element(const Tensor& tensor, const Visit& visit) {
  const int64_t pixels = tensor.h * tensor.w;
  for (int64_t n = 0, at = 0; n < tensor.n; ++n) {
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      for (int64_t c = 0; c < tensor.c; ++c, ++at)
        visit(tensor.channels_last ? at : (n * tensor.c + c) * pixels + pixel, at);
    }
  }
}

std::vector<double> read_channels_last(const Tensor& tensor, const void* data, bool as_tf32) {
  std::vector<double> stored(tensor.size()), values(tensor.size());
  read_elements(data, tensor.type, as_tf32, stored.data(), tensor.size());
  for_each_element(tensor, [&](int64_t own, int64_t last) { values[last] = stored[own]; });
  return values;
}

void write_channels_last(const Tensor& tensor, const std::vector<double>& values, void* data) {
  std::vector<double> stored(tensor.size());
  for_each_element(tensor, [&](int64_t own, int64_t last) { stored[own] = values[last]; });
  write_elements(stored.data(), data, tensor.type, tensor.size());
}

struct Problem {
  cudaStream_t stream;
  Tensor x, w, y;
  cudnnConvolutionStruct window;
  bool backward;
  int algorithm;

  Problem(cudnnHandle_t handle, const Tensor* input, const Tensor* filter,
          const cudnnConvolutionStruct* described, const Tensor* output, bool is_backward, int chosen)
      : backward(is_backward), algorithm(chosen) {
    require(handle != nullptr && input != nullptr && filter != nullptr && described != nullptr &&
                output != nullptr,
            "a descriptor is null");
    require(handle->device == current_device(), "the handle is another device's");
    stream = handle->stream;
    x = *input, w = *filter, y = *output, window = *described;
    require(x.n > 0 && w.n > 0 && y.n > 0 && window.down.stride > 0, "a descriptor was not set");
    require(x.type == w.type && x.type == y.type, "the tensors' types differ");
    require(window.compute == (x.type == CUDA_R_64F ? CUDA_R_64F : CUDA_R_32F),
            "the double sums only in f32, or for f64 in f64");
    require(x.c == w.c * window.groups && y.c == w.n && w.n % window.groups == 0,
            "the channels do not match the filter and the groups");
    const auto outputs = [](int64_t size, int64_t taps, const cudnnConvolutionStruct::Axis& axis) {
      const int64_t room = size + 2 * axis.padding - ((taps - 1) * axis.dilation + 1);
      return room < 0 ? 0 : 1 + room / axis.stride;
    };
    require(y.n == x.n && y.h == outputs(x.h, w.h, window.down) && y.w == outputs(x.w, w.w, window.across),
            "y has the wrong size");
    require(backward ? algorithm == CUDNN_CONVOLUTION_BWD_DATA_ALGO_1
                     : algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM ||
                           algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
            "the double has only the algorithms that are deterministic and add the plain products");
  }

  bool is_supported() const {
    const bool one_layout = x.channels_last == w.channels_last && y.channels_last == w.channels_last;
    return library_support() != Support::Nothing &&
           (one_layout || (!backward && !w.channels_last && window.groups == 1));
  }

  bool allows_tf32() const { return window.math != CUDNN_FMA_MATH; }
  size_t workspace_bytes() const {
    return !backward && algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM ? 0 : 4 * y.h * y.w + 100;
  }

  // Calls `visit(offset in x, offset in w, offset in y)`, with the channels last, for each run of w.c
  // products.
  template <class Visit>
  void for_each_run(const Visit& visit) const {
    const int64_t group_outputs = w.n / window.groups, taps = w.h * w.w;
    for (int64_t pixel = 0; pixel < y.n * y.h * y.w; ++pixel) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        const int64_t row =
            pixel / y.w % y.h * window.down.stride + tap / w.w * window.down.dilation - window.down.padding;
        const int64_t column =
            pixel % y.w * window.across.stride + tap % w.w * window.across.dilation - window.across.padding;
        if (row < 0 || row >= x.h || column < 0 || column >= x.w) continue;
        const int64_t source = ((pixel / y.w / y.h * x.h + row) * x.w + column) * x.c;
        for (int64_t group = 0, k = 0; group < window.groups; ++group) {
          for (; k < (group + 1) * group_outputs; ++k)
            visit(source + group * w.c, (k * taps + (window.flips ? taps - 1 - tap : tap)) * w.c,
                  pixel * y.c + k);
        }
      }
    }
  }
};

// result = activation(alpha * convolution + beta * addend + bias).
struct Convolution {
  Problem problem;
  const void *source, *filter, *addend;
  void *result, *workspace;
  const void* bias = nullptr;
  cudnnActivationStruct activation{CUDNN_ACTIVATION_IDENTITY};
  double alpha = 0, beta = 0;

  const Tensor& from() const { return problem.backward ? problem.y : problem.x; }
  const Tensor& to() const { return problem.backward ? problem.x : problem.y; }

  void check_memory() const {
    for (const void* address :
         std::initializer_list<const void*>{source, filter, addend, result, workspace, bias})
      require(reinterpret_cast<uintptr_t>(address) % 16 == 0, "an address is not aligned to 16 bytes");
    require_device(source, from().bytes(), "the input");
    require_device(filter, problem.w.bytes(), "the filter");
    require_device(addend, to().bytes(), "z");
    require_device(result, to().bytes(), "the result");
    require_device(workspace, problem.workspace_bytes(), "the workspace");
    if (bias != nullptr) require_device(bias, to().c * element_bytes(to().type), "the bias");
    const auto is_apart = [&](const void* data, size_t bytes) {
      return bytes == 0 || (!overlap(data, bytes, source, from().bytes()) &&
                            !overlap(data, bytes, filter, problem.w.bytes()));
    };
    require(is_apart(result, to().bytes()) && is_apart(workspace, problem.workspace_bytes()),
            "the result or the workspace overlaps an operand");
    require(addend == result || !overlap(addend, to().bytes(), result, to().bytes()),
            "z and y overlap, but are not the same");
  }

  cudnnStatus_t submit(const void* given_alpha, const void* given_beta, size_t workspace_bytes) {
    require(memory_of(given_alpha) != Memory::Device && memory_of(given_beta) != Memory::Device,
            "scaling factors must be on the host");
    read_elements(given_alpha, problem.window.compute, false, &alpha, 1);
    read_elements(given_beta, problem.window.compute, false, &beta, 1);
    require(workspace_bytes >= problem.workspace_bytes(), "the workspace is too small");
    check_memory();
    const Support support = library_support();
    if (!problem.is_supported() || support == Support::NothingWhenRun) return CUDNN_STATUS_NOT_SUPPORTED;
    if (bias != nullptr && support == Support::NoEpilogues) return CUDNN_STATUS_NOT_SUPPORTED_GRAPH_PATTERN;
    ++(bias != nullptr ? library_calls().with_epilogue : library_calls().plain);
    return enqueue(problem.stream, "a cuDNN convolution", *this) == cudaSuccess
               ? CUDNN_STATUS_SUCCESS
               : CUDNN_STATUS_EXECUTION_FAILED;
  }

  void operator()() const {
    check_memory();
    if (problem.workspace_bytes() > 0) std::memset(workspace, 0xff, problem.workspace_bytes());
    const std::vector<double> in = read_channels_last(from(), source, problem.allows_tf32());
    const std::vector<double> weights = read_channels_last(problem.w, filter, problem.allows_tf32());
    std::vector<double> sums(to().size()), biases(to().c);
    const int64_t run = problem.w.c;
    problem.for_each_run([&](int64_t x, int64_t w, int64_t y) {
      if (!problem.backward) sums[y] += dot(&in[x], &weights[w], run);
      for (int64_t i = 0; problem.backward && i < run; ++i) sums[x + i] += in[y] * weights[w + i];
    });
    const std::vector<double> old =
        beta != 0 ? read_channels_last(to(), addend, false) : std::vector<double>(sums.size());
    if (bias != nullptr) read_elements(bias, to().type, false, biases.data(), to().c);
    for (size_t at = 0; at < sums.size(); ++at) {
      const double value = alpha * sums[at] + beta * old[at] + biases[at % biases.size()];
      const bool passes = activation.mode == CUDNN_ACTIVATION_IDENTITY || value > 0 ||
                          (activation.keeps_nan && std::isnan(value));
      sums[at] = passes ? value : 0;
    }
    write_channels_last(to(), sums, result);
  }
};

cudnnStatus_t find_workspace(const Problem& problem, size_t* bytes) {
  if (!problem.is_supported()) return CUDNN_STATUS_NOT_SUPPORTED;
  *bytes = problem.workspace_bytes();
  return CUDNN_STATUS_SUCCESS;
}

}  // namespace
}  // namespace pirogue::simulated

using namespace pirogue::simulated;

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t handle, cudnnTensorDescriptor_t x,
                                                      cudnnFilterDescriptor_t w,
                                                      cudnnConvolutionDescriptor_t window,
                                                      cudnnTensorDescriptor_t y,
                                                      cudnnConvolutionFwdAlgo_t algorithm, size_t* bytes) {
  return cudnn_call(__func__, [&] {
    return find_workspace({handle, x, w, window, y, false, algorithm}, bytes);
  });
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(cudnnHandle_t handle, cudnnFilterDescriptor_t w,
                                                           cudnnTensorDescriptor_t y,
                                                           cudnnConvolutionDescriptor_t window,
                                                           cudnnTensorDescriptor_t x,
                                                           cudnnConvolutionBwdDataAlgo_t algorithm,
                                                           size_t* bytes) {
  return cudnn_call(__func__, [&] {
    return find_workspace({handle, x, w, window, y, true, algorithm}, bytes);
  });
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha,
                                      cudnnTensorDescriptor_t x_shape, const void* x,
                                      cudnnFilterDescriptor_t w_shape, const void* w,
                                      cudnnConvolutionDescriptor_t window,
                                      cudnnConvolutionFwdAlgo_t algorithm, void* workspace,
                                      size_t workspace_bytes, const void* beta,
                                      cudnnTensorDescriptor_t y_shape, void* y) {
  return cudnn_call(__func__, [&] {
    const Problem problem(handle, x_shape, w_shape, window, y_shape, false, algorithm);
    return Convolution{problem, x, w, y, y, workspace}.submit(alpha, beta, workspace_bytes);
  });
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha,
                                           cudnnFilterDescriptor_t w_shape, const void* w,
                                           cudnnTensorDescriptor_t y_shape, const void* y,
                                           cudnnConvolutionDescriptor_t window,
                                           cudnnConvolutionBwdDataAlgo_t algorithm, void* workspace,
                                           size_t workspace_bytes, const void* beta,
                                           cudnnTensorDescriptor_t x_shape, void* x) {
  return cudnn_call(__func__, [&] {
    const Problem problem(handle, x_shape, w_shape, window, y_shape, true, algorithm);
    return Convolution{problem, y, w, x, x, workspace}.submit(alpha, beta, workspace_bytes);
  });
}

cudnnStatus_t cudnnConvolutionBiasActivationForward(
    cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t x_shape, const void* x,
    cudnnFilterDescriptor_t w_shape, const void* w, cudnnConvolutionDescriptor_t window,
    cudnnConvolutionFwdAlgo_t algorithm, void* workspace, size_t workspace_bytes, const void* beta,
    cudnnTensorDescriptor_t z_shape, const void* z, cudnnTensorDescriptor_t bias_shape, const void* bias,
    cudnnActivationDescriptor_t activation, cudnnTensorDescriptor_t y_shape, void* y) {
  return cudnn_call(__func__, [&] {
    const Problem problem(handle, x_shape, w_shape, window, y_shape, false, algorithm);
    require(z_shape != nullptr && bias_shape != nullptr && bias != nullptr && activation != nullptr,
            "z, the bias and the activation are required");
    require(*z_shape == problem.y, "z must be described as y is");
    require(bias_shape->c == problem.w.n && bias_shape->size() == problem.w.n &&
                bias_shape->type == problem.y.type,
            "the bias must be [1, outputs, 1, 1], of y's type");
    require(problem.y.type != CUDA_R_16BF, "this call has no bf16");
    require(activation->mode == CUDNN_ACTIVATION_RELU ||
                (activation->mode == CUDNN_ACTIVATION_IDENTITY &&
                 algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM),
            "the activation must be ReLU, or with IMPLICIT_PRECOMP_GEMM the identity");
    return Convolution{problem, x, w, z, y, workspace, bias, *activation}.submit(alpha, beta,
                                                                                 workspace_bytes);
  });
}
