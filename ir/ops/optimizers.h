#pragma once

namespace pirogue {

struct OpDef;
struct Signature;

// After the parameter and the optimiser's own states, an optimiser's op takes these.
enum StepOperand : int { kGradient, kLearningRate, kGradientScale, kFirstPower, kSecondPower };

int operand_index(const OpDef& optimizer, StepOperand operand);

// Whether the op is an optimiser's, with every operand dense and in f32.
bool is_step_in_f32(const Signature& op);

}  // namespace pirogue
