#pragma once

#include <vector>

#include "ir/sharding/rule.h"

namespace pirogue {

// The rule of an op that only changes its operand's shape. Dims of size 1 could be paired in several ways,
// so `dropped` marks those of the operand that do not survive, and `added` those of the result that are new.
Rule reshape_rule(const Signature& op, const std::vector<bool>& dropped, const std::vector<bool>& added);

}  // namespace pirogue
