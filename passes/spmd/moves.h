#pragma once

#include "ir/module.h"
#include "ir/move.h"

namespace pirogue {

inline bool is_move(const Op& op) { return op.name == "reshard" || op.name == "fetch_window"; }

// What a `reshard` or `fetch_window` of a static value does, in a global program with shardings.
inline Move move_of(const Module& module, const Op& op) {
  const Value& result = module.value(op.results[0]);
  const Ints windows = op.name == "fetch_window" ? op.attrs.ints("windows") : Ints{};
  return {result.type.shape, module.value(op.operands[0]).sharding.value(),
          Layout::decode(result.sharding.value(), windows, result.type.shape)};
}

}  // namespace pirogue
