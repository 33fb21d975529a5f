#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pirogue/model.h"

namespace pirogue {

struct CheckResult {
  bool passed = true;
  double max_abs_error = 0;
  std::string message;  // on a mismatch: the first op that differs, with its location, rank and index
};

// Runs `program` on one device, and compares that with `outputs`, which it gave sharded on `inputs`.
// `tolerance` is relative to a tensor's largest value; with none, it follows the element type.
CheckResult check_against_one_device(const Program& program, const CompileOptions& options,
                                     const Inputs& inputs, const std::vector<Tensor>& outputs,
                                     std::optional<double> tolerance);

// The same for a model that is compiled already.
CheckResult check_against_one_device(const Model::Impl& model, const Inputs& inputs,
                                     const std::vector<Tensor>& outputs, std::optional<double> tolerance);

}  // namespace pirogue
