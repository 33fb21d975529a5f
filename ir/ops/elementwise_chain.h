#pragma once

// What the pass that makes `elementwise_chain` ops and their kernels agree on.

#include <optional>
#include <string>
#include <vector>

#include "ir/op_def.h"

namespace pirogue {

// So that a kernel can keep a chain in registers.
inline constexpr int kMostChainSteps = 16;
inline constexpr int kMostHeldValues = 6;

// One op of a chain. Values are numbered: first the chain's operands, then the result of each step.
struct ChainStep {
  static constexpr int kNone = -1;

  std::string op;  // as kernels/common/scalar_math.h names it
  int x = kNone;
  int y = kNone;  // none for a unary op
  double a = 0;   // a unary op's attributes
  double b = 0;
};

// The name in kernels/common/scalar_math.h of what an elementwise op does. Only `scale` may have another than
// its own.
std::string scalar_op_name(const OpDef& def, const Attrs& attrs);
// The op as a step that has no inputs yet, if a chain can hold it.
std::optional<ChainStep> as_chain_step(const OpDef& def, const Attrs& attrs);

std::vector<ChainStep> chain_steps(const Signature& op);
Attrs chain_attrs(const std::vector<ChainStep>& steps);

// Whether any step but the next one reads the result of step `index`.
bool is_held(const std::vector<ChainStep>& steps, int operands, int index);
// Whether there are few enough steps, and few enough operands and held results together.
bool fits_in_a_chain(const std::vector<ChainStep>& steps, int operands);

}  // namespace pirogue
