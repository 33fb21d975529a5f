#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pirogue/model.h"

namespace pirogue {

struct CheckOptions {
  std::optional<double> tolerance;  // with none, it follows the element type
  // The outputs are those of a session's run number `steps`, on the same inputs each time.
  uint64_t seed = 0;
  int steps = 1;
};

struct CheckResult {
  bool passed = true;
  double max_abs_error = 0;
  std::string message;  // on a fault: the op, with its location, rank and index
  // Where rounding was amplified or a tie flipped, if the outputs differ and no op is at fault.
  std::vector<std::string> notes;
};

// Compares `outputs`, which `model` gave on `inputs`, with those of one rank on the plain kernels. If they
// differ, it looks for an op that is wrong on its own operands. docs/sharding.md has the method.
CheckResult check_against_one_device(const Model::Impl& model, const Inputs& inputs,
                                     const std::vector<Tensor>& outputs, const CheckOptions& options = {});

}  // namespace pirogue
