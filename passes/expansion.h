#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "ir/emitter.h"

namespace pirogue {

// The ops that `write` emits in place of `op`, made to define the op's own results, so that names,
// annotations and readers stay as they are. Nothing if `write` returns no values.
std::optional<std::vector<Op>> replacement_for(const Op& op, const Emitter& outer,
                                               const std::function<Values(Emitter&)>& write);

// Appends `op`, whose types are static, or else what it expands into, and so on for each op that may not
// stay.
void keep_expanded(Op op, Emitter& emitter, const std::function<bool(const Op&)>& may_stay);

// `result = constant()`, holding `value`.
Op constant_op(const Tensor& value, ValueId result, const Location& location);

// `result = name(operand)`, for an op such as `assign` whose result has its operand's type.
Op forwarding_op(std::string_view name, ValueId operand, ValueId result, const Location& location);

}  // namespace pirogue
