// Convolutions: plain, transposed, fused and deformable.

#include <utility>

#include "ir/ops/fused.h"
#include "kernels/cuda/products/convolve.h"
#include "kernels/cuda/products/cublas.h"
#include "kernels/cuda/products/cudnn.h"
#include "kernels/cuda/products/product.h"
#include "kernels/cuda/runtime/status.h"

namespace pirogue::cuda {
namespace {

// The order of a filter's dims, as in [outputs, inputs, height, width]. The first spans all groups.
enum class FilterOrder : uint8_t { OIHW, IOHW, OHWI, HWO };

ConvShape shape_of(const ConvGeometry& conv, FilterOrder order) {
  const auto axis = [&](int index) {
    const SlidingAxis& sliding = conv.axes[index];
    return ConvAxis{sliding.kernel, Divider(sliding.stride), sliding.dilation, sliding.pad_before};
  };
  const int64_t inputs = conv.input.channels / conv.groups, outputs = conv.output.channels / conv.groups;
  const int64_t taps = conv.axes[0].kernel * conv.axes[1].kernel;
  FilterStrides filter{outputs * inputs * taps, inputs * taps, taps, 1};
  if (order == FilterOrder::IOHW) filter = {filter.group, taps, outputs * taps, 1};
  if (order == FilterOrder::OHWI) filter = {filter.group, taps * inputs, 1, inputs};
  if (order == FilterOrder::HWO) filter = {1, 0, 0, conv.groups};
  return {
      ImageLayout(conv.input),   ImageLayout(conv.output), axis(0), axis(1), inputs, Divider(outputs), filter,
      order == FilterOrder::IOHW};
}

// The copies that put a convolution's operands in the form that cuDNN takes.
class Staging {
 public:
  Staging(const Signature& op, const ConvGeometry& conv, FilterOrder order) : conv_(conv) {
    const DType dtype = op.result().dtype;
    if (order != FilterOrder::IOHW) pad_evenly(conv_, dtype);
    padded_bytes_ = padding_ ? conv_.input.type(dtype).byte_size() : 0;
    if (conv.input.channels_last && order != FilterOrder::OHWI) {
      const Shape& dims = op.operand(1).shape;
      const int64_t taps = dims[2] * dims[3];
      const Shape turned = {dims[0], taps, dims[1]};
      turning_ = BoxCopy(turned, {0, {dims[1] * taps, 1, taps}}, {0, strides_of(turned)}, byte_size(dtype));
    }
  }

  // After the copies.
  const ConvGeometry& geometry() const { return conv_; }

  Method before(Method method) const {
    const size_t padded_offset = reserve(method.workspace_bytes, padded_bytes_);
    const size_t turned_offset = reserve(method.workspace_bytes, turning_ ? turning_->bytes() : 0);
    method.enqueue = [*this, inner = std::move(method.enqueue), padded_offset, turned_offset](
                         ProductOperands operands, void* workspace, Context& context) {
      if (padding_) {
        std::byte* padded = static_cast<std::byte*>(workspace) + padded_offset;
        check(cudaMemsetAsync(padded, 0, padded_bytes_, context.stream()), "cudaMemsetAsync");
        padding_->enqueue(std::exchange(operands.x, padded), padded, context.stream());
      }
      if (turning_) {
        std::byte* turned = static_cast<std::byte*>(workspace) + turned_offset;
        turning_->enqueue(std::exchange(operands.y, turned), turned, context.stream());
      }
      return inner(operands, workspace, context);
    };
    return method;
  }

 private:
  // Makes what one side has more of than the other a part of the image.
  void pad_evenly(ConvGeometry& conv, DType dtype) {
    const Shape own = conv.input.type(dtype).shape;
    int64_t leading[2] = {};
    for (int index = 0; index < 2; ++index) {
      SlidingAxis& axis = conv.axes[index];
      if (is_evenly_padded(axis, false)) continue;
      const int64_t common = std::min(axis.pad_before, axis.pad_after);
      leading[index] = axis.pad_before - common;
      axis.input += axis.pad_before + axis.pad_after - 2 * common;
      axis.pad_before = axis.pad_after = common;
      (index == 0 ? conv.input.height : conv.input.width) = axis.input;
    }
    const Shape padded = conv.input.type(dtype).shape;
    if (padded == own) return;
    const int64_t offset = (leading[0] * conv.input.width + leading[1]) * conv.input.pixel_stride();
    padding_ = BoxCopy(own, {0, strides_of(own)}, {offset, strides_of(padded)}, byte_size(dtype));
  }

  ConvGeometry conv_;
  std::optional<BoxCopy> padding_;
  size_t padded_bytes_ = 0;
  std::optional<BoxCopy> turning_;
};

bool is_plain_product(const ConvGeometry& conv, FilterOrder order) {
  return order == FilterOrder::OHWI && is_pointwise(conv);
}

// Our kernel for the tensor cores, if it takes the convolution.
template <class T>
std::optional<Method> tiled_method(const ConvGeometry& conv, FilterOrder order) {
  if constexpr (kIsHalf<T>) {
    const ConvShape shape = shape_of(conv, order);
    const auto fits = [](const SlidingAxis& axis) {
      return axis.input > 0 &&
             axis.input + axis.pad_before + axis.pad_after + axis.span() < kLargestTiledSide;
    };
    if (order != FilterOrder::OHWI || !fits(conv.axes[0]) || !fits(conv.axes[1]) ||
        conv.groups > kMostTiledGroups || shape.filter.output == 0 || shape.filter.output > kLargestTiledSide)
      return std::nullopt;
    return Method{[shape](const ProductOperands& operands, void* /*workspace*/, Context& context) {
      launch_tiled_convolution<T>(shape, operands, context.stream());
      return true;
    }};
  }
  return std::nullopt;
}

std::optional<Method> choose_convolution(const Signature& op, const ConvGeometry& conv, FilterOrder order,
                                         const std::optional<Method>& tiled, Context& context) {
  const DType dtype = op.result().dtype;
  const Epilogue epilogue = epilogue_of(op);
  std::vector<MethodSource> sources;
  if (is_plain_product(conv, order)) {
    const int64_t pixels = conv.input.batch * conv.input.height * conv.input.width;
    sources = cublas_methods(dense_product(pixels, conv.output.channels, conv.input.channels, true), dtype,
                             epilogue, context.precision() == Precision::TF32, context);
  }
  const Staging staging(op, conv, order);
  for (const MethodSource& source :
       cudnn_methods(staging.geometry(), order == FilterOrder::IOHW, dtype, epilogue, context)) {
    sources.emplace_back([source, &staging] {
      const std::optional<Method> method = source();
      return method ? std::optional(staging.before(*method)) : std::nullopt;
    });
  }
  // Untimed, ours goes first where the sums are so short that memory is most of the cost.
  constexpr int64_t kLongestShortSum = 256;
  const bool is_short = op.operand(1).size() <= kLongestShortSum * conv.output.channels;
  if (tiled) sources.insert(is_short ? sources.begin() : sources.end(), only(*tiled));
  const std::string key = fmt::format("{} {} {} {}{}", op.def->name, to_string(op.operand(0)),
                                      to_string(op.operand(1)), to_string(op.attrs), describe(epilogue));
  return choose_method({key, dtype, std::max(op.operand(0).byte_size(), op.operand(1).byte_size()),
                        op.result().byte_size(), epilogue},
                       sources, context);
}

ProductOperands operands_of(const KernelArgs& args, const Epilogue& epilogue) {
  return {args.operands[0], args.operands[1], args.results[0], epilogue.with_operands(args)};
}

std::optional<Kernel> bind_convolution(const Signature& op, const ConvGeometry& conv, FilterOrder order,
                                       Context& context) {
  return for_element_type<F16, BF16, float, double>(op.result().dtype, [&]<class T>(T) {
    const std::optional<Method> tiled = tiled_method<T>(conv, order);
    const std::optional<Method> chosen = choose_convolution(op, conv, order, tiled, context);
    auto enqueue = [chosen, tiled, shape = shape_of(conv, order), epilogue = epilogue_of(op),
                    call = fmt::format("{} of {} by {}", op.def->name, to_string(op.operand(0)),
                                       to_string(op.operand(1)))](const KernelArgs& args) {
      const ProductOperands operands = operands_of(args, epilogue);
      if (chosen && chosen->enqueue(operands, args.workspace, args.context)) return;
      if (tiled && tiled->enqueue(operands, args.workspace, args.context)) return;
      const bool aligned = widest_access(operands.x, operands.y, operands.out) == 16;
      args.context.note_fallback(fmt::format("cuDNN refuses {}{}", aligned ? "" : "an unaligned ", call));
      launch_direct_convolution<T>(shape, operands, args.stream);
    };
    return Kernel{std::move(enqueue), chosen ? chosen->workspace_bytes : 0};
  });
}

std::optional<Kernel> bind_forward(const Signature& op, Context& context) {
  return bind_convolution(op, conv_geometry(op), FilterOrder::OIHW, context);
}

std::optional<Kernel> bind_transposed(const Signature& op, Context& context) {
  return bind_convolution(op, conv_transpose_geometry(op), FilterOrder::IOHW, context);
}

std::optional<Kernel> bind_fused(const Signature& op, Context& context) {
  if (op.attrs.integer("panel_width") != 0 || !op.attrs.flag("transposed")) return std::nullopt;
  return bind_convolution(op, fused_conv_geometry(op), FilterOrder::OHWI, context);
}

// Memory is all its cost, so one pass with the whole epilogue beats the library and a second pass.
std::optional<Kernel> bind_fused_depthwise(const Signature& op, Context& /*context*/) {
  return for_element_type<F16, BF16, float>(op.result().dtype, [&]<class T>(T) {
    return Kernel{[shape = shape_of(fused_conv_geometry(op), FilterOrder::HWO),
                   epilogue = epilogue_of(op)](const KernelArgs& args) {
      launch_depthwise_convolution<T>(shape, operands_of(args, epilogue), args.stream);
    }};
  });
}

// Image by image, each group's filters times the patches that they read.
std::optional<Kernel> bind_deformable(const Signature& op, Context& context) {
  const ConvGeometry conv = deformable_conv_geometry(op);
  const int64_t pixels = conv.output.height * conv.output.width;
  const int64_t taps = conv.axes[0].kernel * conv.axes[1].kernel;
  const int64_t rows = conv.output.channels / conv.groups, depth = conv.input.channels / conv.groups * taps;
  const ProductShape groups{rows,
                            pixels,
                            depth,
                            {depth, false, rows * depth},
                            {pixels, false, depth * pixels},
                            {pixels, false, rows * pixels},
                            conv.groups};
  const int64_t deformable_groups = op.attrs.integer("deformable_groups");
  return for_element_type<float, double>(op.result().dtype, [&]<class T>(T) {
    const Product<T> product(groups, {}, context);
    size_t workspace_bytes = product.workspace_bytes();
    const size_t offset = reserve(workspace_bytes, conv.groups * depth * pixels * sizeof(T));
    auto enqueue = [=, shape = shape_of(conv, FilterOrder::OIHW)](const KernelArgs& args) {
      T* patches = reinterpret_cast<T*>(static_cast<std::byte*>(args.workspace) + offset);
      for (int64_t image = 0; image < shape.input.batch; ++image) {
        const int64_t first = image * deformable_groups * taps * pixels;
        const T* mask = args.in<T>(3) != nullptr ? args.in<T>(3) + first : nullptr;
        launch_deformed_patches<T>(
            shape,
            {args.in<T>(0) + shape.input.plane(image, 0), args.in<T>(1) + 2 * first, mask, deformable_groups},
            patches, args.stream);
        product.enqueue({args.operands[2], patches, args.out<T>() + shape.output.plane(image, 0)},
                        args.workspace, args.context);
      }
    };
    return Kernel{std::move(enqueue), workspace_bytes};
  });
}

}  // namespace

void add_conv_kernels(KernelLibrary& library) {
  for (const char* name : {"conv2d", "depthwise_conv2d"}) library.add(name, bind_forward);
  for (const char* name : {"conv2d_transpose", "depthwise_conv2d_transpose"})
    library.add(name, bind_transposed);
  library.add("fused_conv2d", bind_fused);
  library.add("fused_depthwise_conv2d", bind_fused_depthwise);
  library.add("deformable_conv", bind_deformable);
}

}  // namespace pirogue::cuda
