#pragma once

#include "ir/ops/selection.h"

namespace pirogue {

// For a `slice` or a `set_value` of static types, with one axis and a step of 1, whose bounds come at run
// time: lets that dim of operand 0 stay split. `rule` has factor i for dim i. Other forms are left as they
// are.
void let_slice_stay_split(Rule& rule, const Signature& op);
void let_assignment_stay_split(Rule& rule, const Signature& op, const Assignment& assignment);

}  // namespace pirogue
