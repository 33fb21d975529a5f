#pragma once

#include "ir/module.h"

namespace pirogue {

bool has_gradients_to_take(const Module& module);

}  // namespace pirogue
