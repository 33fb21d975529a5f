#pragma once

#include <optional>
#include <span>

#include "ir/module.h"
#include "pirogue/model.h"

namespace pirogue {

// The relative errors that `--check` allows in a specialized program. One that is `given` stands for them
// all.
class Tolerances {
 public:
  Tolerances(const Module& module, Precision precision, std::optional<double> given);

  // From the inputs to a value: that of the least precise type that it was computed in.
  double of(ValueId value) const { return given_.value_or(by_value_[value]); }
  // Across just these ops.
  double of(std::span<const Op* const> ops) const;

 private:
  double of_product(const Op& op) const;

  const Module& module_;
  Precision precision_;
  std::optional<double> given_;
  double rounds_for_blocks_ = 0;
  Floats by_value_;
};

}  // namespace pirogue
