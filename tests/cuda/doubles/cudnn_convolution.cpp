// The convolutions of cuDNN's double. The forward ones lead from x to y, and the backward one from y to x.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <optional>
#include <utility>

#include "tests/cuda/doubles/cudnn_descriptors.h"

namespace pirogue::simulated {
namespace {

cudaDataType_t runtime_type(cudnnDataType_t type) {
  if (type == CUDNN_DATA_HALF) return CUDA_R_16F;
  if (type == CUDNN_DATA_BFLOAT16) return CUDA_R_16BF;
  require(type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_DOUBLE, "the double knows only real floats");
  return type == CUDNN_DATA_FLOAT ? CUDA_R_32F : CUDA_R_64F;
}

// Of a filter, n is the outputs and c the inputs of a group.
struct Tensor {
  int64_t id = 0, n = 0, c = 0, h = 0, w = 0;
  cudaDataType_t type = CUDA_R_32F;
  bool channels_last = false;
  bool is_virtual = false;

  Tensor() = default;
  explicit Tensor(const Descriptor& described)
      : id(described.one<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID)),
        type(runtime_type(described.one<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE))),
        is_virtual(described.one<uint8_t>(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0) {
    const auto dims = described.all<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS);
    const auto strides = described.all<int64_t>(CUDNN_ATTR_TENSOR_STRIDES);
    n = dims.at(0), c = dims.at(1), h = dims.at(2), w = dims.at(3);
    require(n > 0 && c > 0 && h > 0 && w > 0, "a size is not positive");
    require(static_cast<double>(n) * c * h * w <= INT32_MAX, "a tensor has 2^31 elements or more");
    channels_last = strides == std::vector{h * w * c, int64_t{1}, w * c, c};
    require(channels_last || strides == std::vector{c * h * w, h * w, w, int64_t{1}},
            "a tensor is not dense");
    require(described.one<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) == 16, "the double knows one alignment");
  }

  std::array<int64_t, 4> dims() const { return {n, c, h, w}; }
  int64_t size() const { return n * c * h * w; }
  size_t bytes() const { return size() * element_bytes(type); }
};

struct Window {
  struct Axis {
    int64_t padding = 0, stride = 0, dilation = 0;
  };

  Axis down, across;
  bool flips = false;
  cudaDataType_t compute = CUDA_R_32F;
  int64_t groups = 1;

  Window() = default;
  explicit Window(const Descriptor& described)
      : flips(described.one<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CONVOLUTION),
        compute(runtime_type(described.one<cudnnDataType_t>(CUDNN_ATTR_CONVOLUTION_COMP_TYPE))) {
    const auto paddings = described.all<int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
    require(paddings == described.all<int64_t>(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS),
            "the paddings are uneven");
    for (const int index : {0, 1}) {
      Axis& axis = index == 0 ? down : across;
      axis = {paddings.at(index), described.all<int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES).at(index),
              described.all<int64_t>(CUDNN_ATTR_CONVOLUTION_DILATIONS).at(index)};
      require(axis.padding >= 0, "a padding is negative");
      require(axis.stride > 0 && axis.dilation > 0, "a stride or a dilation is not positive");
    }
  }
};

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

// A graph: a convolution, and then perhaps the addition of z, that of a bias, and a ReLU.
struct Problem {
  Tensor x, w, y;
  std::optional<Tensor> z, bias;
  Window window;
  bool backward = false;
  bool rectifies = false;

  explicit Problem(const Descriptor& graph) {
    const auto ops = graph.all<const Descriptor*>(CUDNN_ATTR_OPERATIONGRAPH_OPS);
    const Descriptor& first = *ops.at(0);
    backward = first.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR;
#define PIROGUE_EITHER(forward, back)                          \
  (backward ? CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_##back \
            : CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_##forward)
    x = Tensor(first.part(PIROGUE_EITHER(X, DX)));
    w = Tensor(first.part(PIROGUE_EITHER(W, W)));
    y = Tensor(first.part(PIROGUE_EITHER(Y, DY)));
    window = Window(first.part(PIROGUE_EITHER(CONV_DESC, CONV_DESC)));
    require(
        factor(first, PIROGUE_EITHER(ALPHA, ALPHA)) == 1 && factor(first, PIROGUE_EITHER(BETA, BETA)) == 0,
        "the double does not scale");
#undef PIROGUE_EITHER
    for (size_t i = 1; i < ops.size(); ++i) follow_with(*ops[i]);
    require(!y.is_virtual && !x.is_virtual, "the graph has no result");
    require(x.type == w.type && x.type == y.type, "the tensors' types differ");
    require(window.compute == (x.type == CUDA_R_64F ? CUDA_R_64F : CUDA_R_32F),
            "the double sums only in f32, or for f64 in f64");
    window.groups = x.c / w.c;
    require(x.c % w.c == 0 && y.c == w.n && w.n % window.groups == 0,
            "the channels do not match the filter and the groups");
    const auto outputs = [](int64_t size, int64_t taps, const Window::Axis& axis) {
      const int64_t room = size + 2 * axis.padding - ((taps - 1) * axis.dilation + 1);
      return room < 0 ? 0 : 1 + room / axis.stride;
    };
    require(y.n == x.n && y.h == outputs(x.h, w.h, window.down) && y.w == outputs(x.w, w.w, window.across),
            "y has the wrong size");
  }

  double factor(const Descriptor& op, cudnnBackendAttributeName_t name) const {
    return window.compute == CUDA_R_64F ? op.one<double>(name) : op.one<float>(name);
  }

  void follow_with(const Descriptor& op) {
    require(!backward && !rectifies && y.is_virtual &&
                Tensor(op.part(CUDNN_ATTR_OPERATION_POINTWISE_XDESC)).id == y.id,
            "an op does not follow the one before");
    require(y.type == window.compute, "a value between ops is rounded");
    const Tensor result(op.part(CUDNN_ATTR_OPERATION_POINTWISE_YDESC));
    require(result.dims() == y.dims() && result.id != y.id, "a pointwise op has the wrong result");
    y = result;
    const auto mode = op.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR)
                          .one<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE);
    rectifies = mode == CUDNN_POINTWISE_RELU_FWD;
    if (rectifies) return;
    // With one pixel, z looks like a bias.
    if (bias && !z) z = std::exchange(bias, std::nullopt);
    require(mode == CUDNN_POINTWISE_ADD && !bias, "the double lacks this op");
    const Tensor term(op.part(CUDNN_ATTR_OPERATION_POINTWISE_BDESC));
    (term.size() == term.c ? bias : z) = term;
    require(term.type == x.type && term.c == y.c && (!z || z->dims() == y.dims()),
            "z or the bias does not suit y");
  }

  int64_t workspace_bytes(Engine engine) const { return engine == Engine::Plain ? 0 : 4 * y.h * y.w + 100; }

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

struct Convolution {
  Problem problem;
  Engine engine;
  bool drops_nans = library_support() == Support::ReluDropsNans;
  const void *source = nullptr, *filter = nullptr, *addend = nullptr, *bias = nullptr;
  void *result = nullptr, *workspace = nullptr;

  const Tensor& from() const { return problem.backward ? problem.y : problem.x; }
  const Tensor& to() const { return problem.backward ? problem.x : problem.y; }

  void check_memory() const {
    for (const void* address :
         std::initializer_list<const void*>{source, filter, addend, result, workspace, bias})
      require(reinterpret_cast<uintptr_t>(address) % 16 == 0, "an address is not aligned to 16 bytes");
    require_device(source, from().bytes(), "the input");
    require_device(filter, problem.w.bytes(), "the filter");
    if (problem.z) require_device(addend, to().bytes(), "z");
    require_device(result, to().bytes(), "the result");
    require_device(workspace, problem.workspace_bytes(engine), "the workspace");
    if (bias != nullptr) require_device(bias, to().c * element_bytes(to().type), "the bias");
    const auto is_apart = [&](const void* data, size_t bytes) {
      return bytes == 0 || (!overlap(data, bytes, source, from().bytes()) &&
                            !overlap(data, bytes, filter, problem.w.bytes()));
    };
    require(is_apart(result, to().bytes()) && is_apart(workspace, problem.workspace_bytes(engine)),
            "the result or the workspace overlaps an operand");
    require(!problem.z || addend == result || !overlap(addend, to().bytes(), result, to().bytes()),
            "z and y overlap, but are not the same");
  }

  cudnnStatus_t submit(cudnnHandle_t handle, const Descriptor& call) {
    require(handle->device == current_device(), "the handle is another device's");
    require(engine >= Engine::TensorCores,
            "the engine is not deterministic, adds other terms, or must be compiled");
    const auto ids = call.all<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    const auto addresses = call.all<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
    size_t used = 0;
    const auto address_of = [&](const Tensor& tensor) {
      const size_t index = std::find(ids.begin(), ids.end(), tensor.id) - ids.begin();
      require(index < addresses.size(), "a tensor has no address");
      ++used;
      return addresses[index];
    };
    source = address_of(from()), filter = address_of(problem.w), result = address_of(to());
    if (problem.z) addend = address_of(*problem.z);
    if (problem.bias) bias = address_of(*problem.bias);
    require(used == ids.size(), "an address is for no tensor");
    workspace = call.one<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
    check_memory();
    if (library_support() == Support::NothingWhenRun) return CUDNN_STATUS_NOT_SUPPORTED;
    ++(bias != nullptr ? library_calls().with_epilogue : library_calls().plain);
    return enqueue(handle->stream, "a cuDNN convolution", *this) == cudaSuccess
               ? CUDNN_STATUS_SUCCESS
               : CUDNN_STATUS_EXECUTION_FAILED;
  }

  void operator()() const {
    check_memory();
    if (problem.workspace_bytes(engine) > 0) std::memset(workspace, 0xff, problem.workspace_bytes(engine));
    const std::vector<double> in = read_channels_last(from(), source, engine == Engine::TensorCores);
    const std::vector<double> weights = read_channels_last(problem.w, filter, engine == Engine::TensorCores);
    std::vector<double> sums(to().size()), biases(to().c);
    const int64_t run = problem.w.c;
    problem.for_each_run([&](int64_t x, int64_t w, int64_t y) {
      if (!problem.backward) sums[y] += dot(&in[x], &weights[w], run);
      for (int64_t i = 0; problem.backward && i < run; ++i) sums[x + i] += in[y] * weights[w + i];
    });
    const std::vector<double> old =
        problem.z ? read_channels_last(to(), addend, false) : std::vector<double>(sums.size());
    if (bias != nullptr) read_elements(bias, to().type, false, biases.data(), to().c);
    for (size_t at = 0; at < sums.size(); ++at) {
      const double value = sums[at] + old[at] + biases[at % biases.size()];
      const bool passes = !problem.rectifies || value > 0 || (!drops_nans && std::isnan(value));
      sums[at] = passes ? value : 0;
    }
    write_channels_last(to(), sums, result);
  }
};

}  // namespace

bool is_supported(const Descriptor& graph) {
  const Problem problem(graph);
  return library_support() != Support::Nothing &&
         !(problem.bias && library_support() == Support::NoEpilogues);
}

int64_t workspace_bytes_of(const Descriptor& graph, Engine engine) {
  return Problem(graph).workspace_bytes(engine);
}

}  // namespace pirogue::simulated

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t call) {
  using namespace pirogue::simulated;
  return cudnn_call(__func__, [&] {
    const auto &planned = *static_cast<Descriptor*>(plan), &given = *static_cast<Descriptor*>(call);
    require(planned.is_final && given.is_final, "a descriptor is not finalized");
    const Descriptor& config = planned.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
    return Convolution{Problem(*config.graph), config.engine}.submit(handle, given);
  });
}
