#pragma once

#include <vector>

#include "ir/module.h"

namespace pirogue {

// An operand that an op copies, whole and in order, to one stretch of its result.
struct Nest {
  ValueId operand = kNoValue;
  int64_t byte_offset = 0;
};

// Those of a concat or of a halo exchange. The op's types must be static.
std::vector<Nest> nests_of(const Module& module, const Op& op);

}  // namespace pirogue
