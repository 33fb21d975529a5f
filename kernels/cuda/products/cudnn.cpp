// A transposed convolution is what cuDNN calls the backward pass for the data, of the convolution that leads
// from our result to our input.

#include "kernels/cuda/products/cudnn.h"

#include <algorithm>
#include <mutex>

#include "kernels/cuda/element.h"
#include "kernels/cuda/products/cudnn_descriptor.h"
#include "kernels/cuda/runtime/capture.h"

// Later versions of cuDNN 9 deprecate a plan's handle, which the earlier ones need, and the request that a
// ReLU keep NaNs, for which they have no other spelling.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace pirogue::cuda {
namespace {

constexpr int64_t kMostCudnnWorkspace = 256 << 20;

// Plans keep the handle that they were made with.
struct CudnnHandle {
  explicit CudnnHandle(Context& context) {
    cudnnHandle_t made = nullptr;
    check_cudnn(cudnnCreate(&made), "cudnnCreate");
    // This fails only on a device that has failed already, which another call has reported.
    handle.reset(made, [](cudnnHandle_t old) {
      const std::unique_lock no_captures(capture_mutex());
      cudnnDestroy(old);
    });
    check_cudnn(cudnnSetStream(made, context.stream()), "cudnnSetStream");
  }

  std::shared_ptr<cudnnContext> handle;
};

cudnnDataType_t cudnn_type(DType dtype) {
  return dtype == DType::F16    ? CUDNN_DATA_HALF
         : dtype == DType::BF16 ? CUDNN_DATA_BFLOAT16
         : dtype == DType::F32  ? CUDNN_DATA_FLOAT
                                : CUDNN_DATA_DOUBLE;
}

// The numbers by which a graph and its calls know the tensors. Values between its ops come after these.
enum CudnnTensor : int64_t { kImageId = 1, kFilterId, kResultId, kBiasId, kResidualId, kFirstInnerId };

// One of the equal parts of a batch.
struct CudnnProblem {
  ConvGeometry part;
  int64_t parts;
  bool transposed;
  DType dtype;
  bool tf32;
  Epilogue fused;  // a bias, and perhaps a residual and a ReLU; or empty
};

class CudnnGraphBuilder {
 public:
  explicit CudnnGraphBuilder(const CudnnProblem& problem)
      : problem_(problem), sums_(problem.dtype == DType::F64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT) {}

  std::optional<CudnnDescriptor> build(cudnnHandle_t handle) {
    const Image& output = problem_.part.output;
    const Epilogue& fused = problem_.fused;
    // In this order they are a pattern that the library has compiled kernels for.
    CudnnDescriptor value = result(fused.is_empty());
    add_convolution(value);
    if (fused.residual != nullptr)
      value = add_pointwise(CUDNN_POINTWISE_ADD, value, tensor(kResidualId, output), false);
    if (fused.bias != nullptr) {
      value =
          add_pointwise(CUDNN_POINTWISE_ADD, value,
                        tensor(kBiasId, {1, output.channels, 1, 1, output.channels_last}), !fused.is_relu());
    }
    if (fused.is_relu()) add_pointwise(CUDNN_POINTWISE_RELU_FWD, value, std::nullopt, true);
    CudnnDescriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    graph.link(CUDNN_ATTR_OPERATIONGRAPH_OPS, ops_)
        .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle);
    return graph.finalize() ? std::optional(graph) : std::nullopt;
  }

 private:
  CudnnDescriptor tensor(int64_t id, const Image& image) const {
    const bool is_inner = id >= kFirstInnerId;
    const Shape strides = {image.batch_stride(), image.channel_stride(), image.width * image.pixel_stride(),
                           image.pixel_stride()};
    return CudnnDescriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, is_inner ? sums_ : cudnn_type(problem_.dtype))
        .set(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64,
             Shape{image.batch, image.channels, image.height, image.width})
        .set(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, strides)
        .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, int64_t{16})
        .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_inner)
        .finalized();
  }

  CudnnDescriptor result(bool is_last) {
    return tensor(is_last ? kResultId : next_id_++, problem_.part.output);
  }

  CudnnDescriptor window() const {
    const auto both = [&](int64_t SlidingAxis::*field) {
      return Shape{problem_.part.axes[0].*field, problem_.part.axes[1].*field};
    };
    return CudnnDescriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
        .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, sums_)
        .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
        .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{2})
        .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, both(&SlidingAxis::pad_before))
        .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, both(&SlidingAxis::pad_before))
        .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, both(&SlidingAxis::dilation))
        .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, both(&SlidingAxis::stride))
        .finalized();
  }

  // The library tells the groups from the image's channels and the filter's.
  void add_convolution(const CudnnDescriptor& sums) {
    const ConvGeometry& part = problem_.part;
    const bool back = problem_.transposed;
    const Image filter{(back ? part.input : part.output).channels,
                       (back ? part.output : part.input).channels / part.groups, part.axes[0].kernel,
                       part.axes[1].kernel, part.input.channels_last};
    CudnnDescriptor op(back ? CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR
                            : CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR);
#define PIROGUE_EITHER(forward, backward)                      \
  (back ? CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_##backward \
        : CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_##forward)
    op.link(PIROGUE_EITHER(X, DY), {tensor(kImageId, part.input)})
        .link(PIROGUE_EITHER(W, W), {tensor(kFilterId, filter)})
        .link(PIROGUE_EITHER(Y, DX), {sums})
        .link(PIROGUE_EITHER(CONV_DESC, CONV_DESC), {window()});
    set_factor(op, PIROGUE_EITHER(ALPHA, ALPHA), 1);
    set_factor(op, PIROGUE_EITHER(BETA, BETA), 0);
#undef PIROGUE_EITHER
    ops_.push_back(op.finalized());
  }

  void set_factor(CudnnDescriptor& op, cudnnBackendAttributeName_t name, float value) const {
    sums_ == CUDNN_DATA_DOUBLE ? op.set(name, CUDNN_TYPE_DOUBLE, double{value})
                               : op.set(name, CUDNN_TYPE_FLOAT, value);
  }

  CudnnDescriptor add_pointwise(cudnnPointwiseMode_t mode, const CudnnDescriptor& x,
                                const std::optional<CudnnDescriptor>& term, bool is_last) {
    CudnnDescriptor formula(CUDNN_BACKEND_POINTWISE_DESCRIPTOR),
        op(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    formula.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
        .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, sums_);
    if (mode == CUDNN_POINTWISE_RELU_FWD)
      formula.set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION, CUDNN_PROPAGATE_NAN);
    const CudnnDescriptor y = result(is_last);
    op.link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, {formula.finalized()})
        .link(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, {x})
        .link(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, {y});
    set_factor(op, CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, 1);
    set_factor(op, CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, 1);
    if (term) op.link(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, {*term});
    ops_.push_back(op.finalized());
    return y;
  }

  const CudnnProblem& problem_;
  cudnnDataType_t sums_;
  std::vector<CudnnDescriptor> ops_;
  int64_t next_id_ = kFirstInnerId;
};

// Engines that are compiled when they are first met would add seconds to a model's start.
bool is_acceptable(const CudnnDescriptor& config, const CudnnProblem& problem) {
  const std::vector<CudnnDescriptor> engine =
      config.parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1);
  if (engine.empty()) return false;
  constexpr int64_t kMostNotes = 32;
  const bool keeps_f32 = problem.dtype == DType::F32 && !problem.tf32;
  for (const auto note : engine[0].values<cudnnBackendNumericalNote_t>(
           CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, kMostNotes)) {
    if (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE ? keeps_f32 : note != CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP)
      return false;
  }
  const auto behaviour = engine[0].values<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                                                                      CUDNN_TYPE_BEHAVIOR_NOTE, kMostNotes);
  return std::find(behaviour.begin(), behaviour.end(), CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) ==
         behaviour.end();
}

class CudnnPlan {
 public:
  CudnnPlan(const CudnnProblem& problem, std::shared_ptr<cudnnContext> handle, CudnnDescriptor plan)
      : problem_(problem), handle_(std::move(handle)), plan_(std::move(plan)) {}

  bool enqueue(const ProductOperands& operands, void* workspace, Context& context) const {
    const Epilogue& given = operands.epilogue;
    const bool fuses = !problem_.fused.is_empty();
    if (widest_access(operands.x, operands.y, operands.out) < 16) return false;
    if (fuses && widest_access(given.bias, given.residual) < 16) return false;
    const Image& output = problem_.part.output;
    const int64_t input_bytes = problem_.part.input.type(problem_.dtype).byte_size();
    const int64_t output_bytes = output.type(problem_.dtype).byte_size();
    for (int64_t index = 0; index < problem_.parts; ++index) {
      std::vector<int64_t> ids;
      std::vector<const void*> addresses;
      const auto give = [&](CudnnTensor id, const void* address, int64_t part_bytes) {
        ids.push_back(id);
        addresses.push_back(static_cast<const std::byte*>(address) + index * part_bytes);
      };
      give(kImageId, operands.x, input_bytes);
      give(kFilterId, operands.y, 0);
      give(kResultId, operands.out, output_bytes);
      if (fuses) give(kBiasId, given.bias, 0);
      if (fuses && given.residual != nullptr) give(kResidualId, given.residual, output_bytes);
      if (!execute(ids, addresses, workspace, context)) return false;
    }
    if (!fuses) {
      enqueue_epilogue(problem_.dtype, given, operands.out,
                       problem_.parts * output.batch * output.batch_stride(), output.channels,
                       context.stream());
    }
    return true;
  }

 private:
  bool execute(const std::vector<int64_t>& ids, const std::vector<const void*>& addresses, void* workspace,
               Context& context) const {
    CudnnDescriptor call(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    call.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ids)
        .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses)
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace);
    if (!call.finalize()) return false;
    cudnnHandle_t handle = context.resource<CudnnHandle>().handle.get();
    const std::lock_guard lock(in_use_);
    const cudnnStatus_t status = cudnnBackendExecute(handle, plan_.get(), call.get());
    // These two come before anything is launched.
    const auto category = CUDNN_STATUS_CATEGORY(status);
    if (category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM) return false;
    check_cudnn(status, "cudnnBackendExecute");
    return true;
  }

  CudnnProblem problem_;
  std::shared_ptr<cudnnContext> handle_;
  CudnnDescriptor plan_;
  mutable std::mutex in_use_;  // ranks share a plan, and not every engine is safe for that
};

// The engines that the library advises, and if none of them will do, its general ones.
class CudnnEngines {
 public:
  CudnnEngines(const CudnnProblem& problem, Context& context) : problem_(problem), context_(context) {}

  std::optional<Method> operator()() {
    for (;;) {
      while (next_ < configs_.size()) {
        std::optional<Method> method = plan(configs_[next_++]);
        if (!method) continue;
        modes_.clear();
        return method;
      }
      if (modes_.empty()) return std::nullopt;
      ask(modes_.back());
      modes_.pop_back();
    }
  }

 private:
  void ask(cudnnBackendHeurMode_t mode) {
    constexpr int64_t kMostConfigs = 48;
    next_ = 0;
    configs_.clear();
    const std::optional<CudnnDescriptor> graph = CudnnGraphBuilder(problem_).build(handle().get());
    if (!graph) return;
    CudnnDescriptor advice(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    advice.link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {*graph})
        .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
    if (advice.finalize())
      configs_ =
          advice.parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kMostConfigs);
  }

  std::optional<Method> plan(const CudnnDescriptor& config) {
    if (!is_acceptable(config, problem_)) return std::nullopt;
    CudnnDescriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle().get());
    if (!plan.link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {config}).finalize()) return std::nullopt;
    const int64_t bytes =
        plan.values<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1).at(0);
    if (bytes > kMostCudnnWorkspace) return std::nullopt;
    return Method{std::bind_front(&CudnnPlan::enqueue, std::make_shared<CudnnPlan>(problem_, handle(), plan)),
                  static_cast<size_t>(bytes), problem_.fused.is_relu()};
  }

  const std::shared_ptr<cudnnContext>& handle() { return context_.resource<CudnnHandle>().handle; }

  CudnnProblem problem_;
  Context& context_;
  std::vector<cudnnBackendHeurMode_t> modes_ = {CUDNN_HEUR_MODE_FALLBACK,
                                                CUDNN_HEUR_MODE_A};  // the last first
  std::vector<CudnnDescriptor> configs_;
  size_t next_ = 0;
};

}  // namespace

bool is_evenly_padded(const SlidingAxis& axis, bool transposed) {
  const int64_t room = (transposed ? axis.output : axis.input) + 2 * axis.pad_before - axis.span();
  return axis.pad_before >= 0 && room >= 0 &&
         room / axis.stride + 1 == (transposed ? axis.input : axis.output);
}

std::vector<MethodSource> cudnn_methods(const ConvGeometry& geometry, bool transposed, DType dtype,
                                        const Epilogue& epilogue, Context& context, int64_t most_elements) {
  const int64_t input = geometry.input.batch_stride(), output = geometry.output.batch_stride();
  const int64_t weights = geometry.input.channels / geometry.groups * geometry.output.channels *
                          geometry.axes[0].kernel * geometry.axes[1].kernel;
  if (std::min({input, output, geometry.input.batch}) == 0 ||
      std::max({input, output, weights}) > most_elements)
    return {};
  for (const SlidingAxis& axis : geometry.axes) {
    const int64_t padded = std::max(axis.input, axis.output) + 2 * axis.pad_before;
    if (!is_evenly_padded(axis, transposed) || padded > kMostCudnnElements) return {};
  }

  int64_t images = std::min(geometry.input.batch, most_elements / std::max(input, output));
  const auto starts_aligned = [&](int64_t elements) {
    return images * elements * byte_size(dtype) % 16 == 0;
  };
  if (images < geometry.input.batch) {
    while (images > 0 &&
           (geometry.input.batch % images != 0 || !starts_aligned(input) || !starts_aligned(output)))
      --images;
    if (images == 0) return {};
  }
  CudnnProblem plain{geometry, geometry.input.batch / images, transposed, dtype,
                     context.precision() == Precision::TF32};
  plain.part.input.batch = plain.part.output.batch = images;
  const bool can_fuse = epilogue.bias != nullptr && epilogue.scale == nullptr &&
                        (epilogue.is_relu() || epilogue.activation == Epilogue::kNone);
  if (!can_fuse) return {CudnnEngines(plain, context)};
  CudnnProblem fused = plain;
  fused.fused = epilogue;
  return {CudnnEngines(fused, context), CudnnEngines(plain, context)};
}

}  // namespace pirogue::cuda

#pragma GCC diagnostic pop
