#pragma once

#include "ir/op_def.h"

namespace pirogue {

// The innermost sequence offsets of an operand. Fails if it has none.
const Ints& offsets_of(const Signature& op, int operand);
// How many sequences they mark, or kDynamic while they are not known.
int64_t sequence_count(const Type& type);

}  // namespace pirogue
