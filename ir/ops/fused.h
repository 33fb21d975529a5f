#pragma once

// What the `fuse` pass and the kernels of the fused ops agree on.

#include <optional>
#include <string>

#include "ir/ops/sliding.h"

namespace pirogue {

// The places of a fused op's operands. It computes activation(product + bias + residual) * scale + shift.
enum FusedOperand : int { kInput, kWeights, kBias, kResidual, kScale, kShift, kWinogradWeights };

// The `activation`, `alpha` and `beta` attributes of a fused op.
struct FusedActivation {
  // none, clip (to [alpha, beta]), leaky_relu (slope alpha), hardsigmoid (slope alpha, offset beta),
  // hardswish, sigmoid, swish, tanh, gelu, gelu_tanh or exp.
  std::string name = "none";
  double alpha = 0;
  double beta = 0;
};

// The ops that `as_activation` knows.
const Strings& activation_op_names();
// The activation that the op of this name computes, if a fused op can apply it.
std::optional<FusedActivation> as_activation(const std::string& op, const Attrs& attrs);

// Of fused_conv2d and fused_depthwise_conv2d.
ConvGeometry fused_conv_geometry(const Signature& op);
// Whether Winograd's F(4x4, 3x3) can compute the convolution.
bool fits_winograd(const ConvGeometry& conv);

}  // namespace pirogue
