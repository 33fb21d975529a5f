#pragma once

// `fused_separable_conv2d`: a depthwise convolution with the pointwise ones around it, done a few rows at a
// time, so that the wide images between them never leave the cache.

#include "ir/ops/fused.h"

namespace pirogue {

// Its operands are the image, and then those from kWeights to kShift of each of three stages in turn.
inline constexpr int kSeparableStages = 3;
inline constexpr int kStageOperands = kShift;

// A stage as the fused op that it was. Its operand i, but for the image, is the whole op's `first + i`.
struct SeparableStage {
  Signature op;
  int first = 0;
};
std::vector<SeparableStage> separable_stages(const Signature& op);

// The op for a pointwise convolution, a depthwise one and another pointwise one. Either pointwise one may be
// null.
Op separable_op(const Op* before, const Op& depthwise, const Op* after);

}  // namespace pirogue
