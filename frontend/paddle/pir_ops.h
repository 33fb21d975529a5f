#pragma once

// Paddle's operators as our ops. Nearly all have the same name, operands and attributes.

#include <string_view>
#include <vector>

#include "frontend/paddle/pir_file.h"
#include "ir/emitter.h"

namespace pirogue {

// One tensor, none, or a vector of them.
struct PirOperand {
  Values values;
  bool is_vector = false;
};

struct PirCall {
  const PirOp& op;
  int64_t release = 0;  // of the Paddle that wrote it
  std::vector<PirOperand> operands;
};

// Without the underscore that marks the in-place form.
std::string_view plain_name(std::string_view name);
bool has_pir_operator(std::string_view name);
// Whether an attribute is only a label or a hint. Any other that an op does not declare is refused.
bool is_pir_label(std::string_view attr);
// Returns the tensors of the results in order, a vector's one by one. The last ones may be missing.
Values emit_pir_operator(const PirCall& call, Emitter& emitter);

}  // namespace pirogue
