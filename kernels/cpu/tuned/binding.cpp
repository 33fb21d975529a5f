#include "kernels/cpu/tuned/binding.h"

#include <algorithm>

#include "kernels/cpu/reference/library.h"

namespace pirogue {
namespace cpu::tuned {

bool all_filled_f32(const Signature& op, int operands) {
  const auto suits = [](const Type& type) { return type.dtype == DType::F32 && type.size() > 0; };
  for (int i = 0; i < std::min(operands, op.operand_count()); ++i) {
    if (op.has(i) && !suits(op.operand(i))) return false;
  }
  return std::all_of(op.results.begin(), op.results.end(), suits);
}

ConvolutionShape convolution_shape(const ConvGeometry& conv) {
  const auto window = [](const SlidingAxis& axis) {
    return WindowAxis{axis.input, axis.output, axis.kernel, axis.stride, axis.dilation, axis.pad_before};
  };
  return {conv.input.batch,    window(conv.axes[0]), window(conv.axes[1]),
          conv.input.channels, conv.output.channels, conv.groups};
}

Activation activation_from(const FusedActivation& activation) {
  using Kind = Activation::Kind;
  static constexpr std::pair<std::string_view, Kind> kKinds[] = {{"none", Kind::kNone},
                                                                 {"clip", Kind::kClamp},
                                                                 {"leaky_relu", Kind::kLeakyRelu},
                                                                 {"hardsigmoid", Kind::kHardSigmoid},
                                                                 {"hardswish", Kind::kHardSwish},
                                                                 {"sigmoid", Kind::kSigmoid},
                                                                 {"swish", Kind::kSwish},
                                                                 {"tanh", Kind::kTanh},
                                                                 {"gelu", Kind::kGeluErf},
                                                                 {"gelu_tanh", Kind::kGeluTanh},
                                                                 {"exp", Kind::kExp},
                                                                 {"prelu", Kind::kPrelu}};
  for (const auto& [name, kind] : kKinds) {
    if (name == activation.name) {
      return {kind, static_cast<float>(activation.alpha), static_cast<float>(activation.beta)};
    }
  }
  fail("there is no activation '{}'", activation.name);
}

Activation fused_activation(const Attrs& attrs) {
  return activation_from({attrs.string("activation"), attrs.number("alpha"), attrs.number("beta")});
}

}  // namespace cpu::tuned

const KernelLibrary& tuned_cpu_kernels() {
  static const KernelLibrary library = [] {
    KernelLibrary kernels;
    kernels.target = {
        .fuses = true,
        .fuses_at_load = true,
        .fuses_any_size = true,
        .channels_last = true,
        .panel_width = cpu::tuned::kPanelColumns,
        .has_winograd = true,
        .fuses_prelu = true,
        .fuses_chains = true,
        .chains_only_f32 = true,
        .fuses_layers = true,
        .reads_narrow_weights = true,
        .reads_narrow_caches = true,
        .joined_rows = 16,
        .joined_norm_bytes = 1 << 20,
        .joined_image_bytes = 1 << 19,
        .overlaps_exchanges = true,
        .has_kernel = [](const Signature& op) { return tuned_cpu_kernels().bind(op, 1).has_value(); }};
    cpu::tuned::add_product_kernels(kernels);
    cpu::tuned::add_decoder_kernels(kernels);
    cpu::tuned::add_recurrent_kernels(kernels);
    cpu::tuned::add_streaming_kernels(kernels);
    cpu::tuned::add_reduction_kernels(kernels);
    cpu::tuned::add_sampling_kernels(kernels);
    cpu::tuned::add_chain_kernels(kernels);
    cpu::tuned::add_training_kernels(kernels);
    cpu::add_reference_kernels(kernels);
    return kernels;
  }();
  return library;
}

}  // namespace pirogue
