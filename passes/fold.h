#pragma once

#include "ir/emitter.h"
#include "passes/pass.h"

namespace pirogue {

// If the results of `op` are known now and have at most `largest` elements each, appends constants that
// define them and returns true.
bool try_fold(const Op& op, Emitter& emitter, const Evaluator& evaluate, int64_t largest);

}  // namespace pirogue
