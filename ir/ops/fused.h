#pragma once

// What the `fuse` pass and the kernels of the fused ops agree on.

#include <optional>
#include <string>

#include "ir/ops/narrow.h"
#include "ir/ops/sliding.h"

namespace pirogue {

// The places of a fused op's operands. It computes activation(product + bias + residual) * scale + shift.
enum FusedOperand : int { kInput, kWeights, kBias, kResidual, kScale, kShift, kWinogradWeights };

// The activation that an op computes, if a fused op can apply it.
std::optional<FusedActivation> as_activation(const OpDef& def, const Attrs& attrs);

// Of fused_conv2d and fused_depthwise_conv2d.
ConvGeometry fused_conv_geometry(const Signature& op);
// Whether each output pixel is a product of the input pixel at its place.
bool is_pointwise(const ConvGeometry& conv);
// Whether Winograd's F(4x4, 3x3) or F(2x2, 5x5) can compute the convolution.
bool fits_winograd(const ConvGeometry& conv);

// The attributes that say how a fused product's weights lie, and the type that they then have.
std::vector<AttrDef> matrix_attrs();
Type matrix_type(const Signature& op, int64_t depth, int64_t columns);

}  // namespace pirogue
