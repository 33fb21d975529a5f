#pragma once

#include "ir/op_def.h"

namespace pirogue {

// After the parameter and the optimiser's own states, an optimiser's op takes these.
enum StepOperand : int { kGradient, kLearningRate, kGradientScale, kFirstPower, kSecondPower };

inline int operand_index(const OpDef& optimizer, StepOperand operand) {
  return optimizer.updated_operands + operand;
}

}  // namespace pirogue
