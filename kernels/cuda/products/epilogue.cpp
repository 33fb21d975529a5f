#include "kernels/cuda/products/epilogue.h"

#include <limits>

#include "ir/ops/fused.h"
#include "ir/support/error.h"
#include "kernels/cuda/kernel.h"

namespace pirogue::cuda {
namespace {

Epilogue::Activation activation_named(const std::string& name) {
  static constexpr std::pair<std::string_view, Epilogue::Activation> kActivations[] = {
      {"none", Epilogue::kNone},
      {"clip", Epilogue::kClip},
      {"leaky_relu", Epilogue::kLeakyRelu},
      {"hardsigmoid", Epilogue::kHardSigmoid},
      {"hardswish", Epilogue::kHardSwish},
      {"sigmoid", Epilogue::kSigmoid},
      {"swish", Epilogue::kSwish},
      {"tanh", Epilogue::kTanh},
      {"gelu", Epilogue::kGelu},
      {"gelu_tanh", Epilogue::kGeluTanh},
      {"exp", Epilogue::kExp}};
  for (const auto& [known, activation] : kActivations) {
    if (known == name) return activation;
  }
  fail("there is no activation '{}'", name);
}

}  // namespace

bool Epilogue::is_relu() const {
  return activation == kClip && alpha == 0 && beta == std::numeric_limits<float>::infinity();
}

Epilogue Epilogue::with_operands(const KernelArgs& args) const {
  Epilogue filled = *this;
  if (bias != nullptr) filled.bias = args.operands[kBias];
  if (residual != nullptr) filled.residual = args.operands[kResidual];
  if (scale != nullptr) filled.scale = args.operands[kScale];
  if (shift != nullptr) filled.shift = args.operands[kShift];
  return filled;
}

const void* stand_in_address() { return reinterpret_cast<const void*>(kWorkspaceAlignment); }

Epilogue activation_of(const Attrs& attrs) {
  return {.activation = activation_named(attrs.string("activation")),
          .alpha = static_cast<float>(attrs.number("alpha")),
          .beta = static_cast<float>(attrs.number("beta"))};
}

Epilogue epilogue_of(const Signature& op) {
  if (!op.def->name.starts_with("fused_")) return {};
  const auto address = [&](int operand) { return op.has(operand) ? stand_in_address() : nullptr; };
  Epilogue epilogue = activation_of(op.attrs);
  epilogue.bias = address(kBias);
  epilogue.residual = address(kResidual);
  epilogue.scale = address(kScale);
  epilogue.shift = address(kShift);
  epilogue.scale_first = op.attrs.flag("scale_first");
  return epilogue;
}

}  // namespace pirogue::cuda
