#pragma once

#include "ir/module.h"
#include "ir/op_def.h"
#include "ir/sharding/move.h"
#include "ir/sharding/row_move.h"

namespace pirogue {

inline bool is_move(const Op& op) { return op.is(OpKind::Reshard) || op.is(OpKind::FetchWindow); }

// What a `fetch_rows` or a `send_rows` does in such a program. Nothing for any other op, or if it needs no
// exchange.
inline std::optional<RowMove> row_move_of(const Module& module, const Op& op) {
  if (!op.def->has(kRoutesRows) || op.def->has(kCommunication)) return std::nullopt;
  const Value& rows = module.value(op.operands[0]);
  if (!rows.sharding || !rows.type.is_static()) return std::nullopt;
  RowMove move{.shape = rows.type.shape,
               .dtype = rows.type.dtype,
               .from = *rows.sharding,
               .count = module.type(op.operands[1]).size()};
  if (op.is(OpKind::SendRows)) {
    move.dims = static_cast<int>(op.attrs.integer("dims"));
    move.table_rows = op.attrs.integer("table_rows");
  } else {
    move.axis = static_cast<int>((op.attrs.integer("axis") + rows.type.rank()) % rows.type.rank());
  }
  return move.shards() > 1 ? std::optional(RowMove::from_attrs(move.attrs())) : std::nullopt;
}

// What a `reshard` or `fetch_window` of a static value does, in a global program with shardings.
inline Move move_of(const Module& module, const Op& op) {
  const Value& result = module.value(op.results[0]);
  const Ints windows = op.is(OpKind::FetchWindow) ? op.attrs.ints("windows") : Ints{};
  return {result.type.shape, module.value(op.operands[0]).sharding.value(),
          Distribution::decode(result.sharding.value(), windows, result.type.shape)};
}

}  // namespace pirogue
