#pragma once

#include "ir/module.h"
#include "ir/sharding/move.h"

namespace pirogue {

inline bool is_move(const Op& op) { return op.is(OpKind::Reshard) || op.is(OpKind::FetchWindow); }

// What a `reshard` or `fetch_window` of a static value does, in a global program with shardings.
inline Move move_of(const Module& module, const Op& op) {
  const Value& result = module.value(op.results[0]);
  const Ints windows = op.is(OpKind::FetchWindow) ? op.attrs.ints("windows") : Ints{};
  return {result.type.shape, module.value(op.operands[0]).sharding.value(),
          Distribution::decode(result.sharding.value(), windows, result.type.shape)};
}

}  // namespace pirogue
