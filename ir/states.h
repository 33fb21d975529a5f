#pragma once

#include <string>

#include "ir/emitter.h"

namespace pirogue {

// Emits a `state` op, which starts as the weight of its name if it is `initial`.
ValueId emit_state(Emitter& emitter, const std::string& name, const Type& type, bool initial = false);

// Turns a `parameter` op into such a state.
void make_initial_state(Op& parameter, const Emitter& emitter);

// Stops a run in which `value`, which the message calls `what`, is not finite: the states after it are not to
// be spoilt.
void emit_finite_check(Emitter& emitter, ValueId value, std::string_view what);

// Makes each `batch_norm` that takes its batch's statistics, and has parameters for its mean and variance,
// keep those as states that follow the batches, as Paddle does. They are updated at the program's end.
void track_running_statistics(Module& module);

}  // namespace pirogue
