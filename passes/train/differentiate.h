#pragma once

#include "ir/module.h"

namespace pirogue {

bool has_gradients_to_take(const Module& module);
// pir-opt may be given no sizes for the inputs. A `grad` and a `schedule` then stay.
bool waits_for_sizes(const Module& module);

}  // namespace pirogue
