#pragma once

#include <span>
#include <unordered_map>
#include <unordered_set>

#include "ir/term.h"

namespace pirogue {

// The values that depend on `sources` through `ops` in a way that a gradient could follow, and the sources.
std::unordered_set<ValueId> values_depending_on(const Module& module, std::span<const Op* const> ops,
                                                const Values& sources);

// Emits the gradients of a loss by `sources`, none for one that it does not depend on. `ops` have run
// already, in that order, and `seeds` are the gradients of some of their results. Fails on an op that has no
// gradient.
Terms emit_gradients(Emitter& emitter, std::span<const Op* const> ops,
                     const std::vector<std::pair<ValueId, Term>>& seeds, const Values& sources);

// The gradients of the values `read`, which an `if` or a `while` reads, from those of its results.
Terms control_flow_gradients(Emitter& emitter, const Op& op, const Terms& of_results, const Values& read);

std::vector<const Op*> pointers_to(const std::vector<Op>& ops);

}  // namespace pirogue
