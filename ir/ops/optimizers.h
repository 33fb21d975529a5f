#pragma once

namespace pirogue {

struct OpDef;
struct Signature;

// After the parameter and the optimiser's own states, an optimiser's op takes these.
enum StepOperand : int { kGradient, kLearningRate, kGradientScale, kFirstPower, kSecondPower };

int operand_index(const OpDef& optimizer, StepOperand operand);

// The attributes of an optimiser's op. Those that it lacks are zero.
struct StepSettings {
  double beta1 = 0;  // also momentum's factor
  double beta2 = 0;
  double epsilon = 0;
  double weight_decay = 0;
  bool is_adam = false;
  bool is_decoupled = false;
  bool nesterov = false;
};
StepSettings step_settings(const Signature& op);

// Whether the op is an optimiser's, with every operand dense and in f32.
bool is_step_in_f32(const Signature& op);

}  // namespace pirogue
