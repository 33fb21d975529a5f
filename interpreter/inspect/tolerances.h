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
  // How far a product on quantised weights may move an element of its other operand, relative to the largest
  // of its block.
  double block_rounding() const { return block_rounding_; }

 private:
  double of_product(const Op& op) const;

  const Module& module_;
  Precision precision_;
  std::optional<double> given_;
  double rounds_for_blocks_ = 0;
  double block_rounding_ = 0;
  Floats by_value_;
};

}  // namespace pirogue
