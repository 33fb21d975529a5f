#include "ir/rank_checks.h"

#include "ir/op_def.h"
#include "ir/sharding/move.h"
#include "ir/sharding/row_move.h"

namespace pirogue {
namespace {

void check_exchange_side(const Module& module, const Values& values, DType dtype,
                         const std::optional<Shape>& held, std::string_view side) {
  if (values.size() != (held ? 1U : 0U))
    fail("on rank {} it must have {} {}", *module.rank, held ? "one" : "no", side);
  if (!held) return;
  const Type& type = module.type(values[0]);
  if (!type.is_static() || type.dtype != dtype || type.shape != *held) {
    fail("on rank {} its {} must be {}, not {}", *module.rank, side, to_string(Type{dtype, *held}),
         to_string(type));
  }
}

void check_routed_types(const Module& module, const Op& op) {
  const RowMove move = RowMove::from_attrs(op.attrs);
  const std::optional<Shape> held = local_shape(move.shape, {move.from}, *module.rank);
  Values operands = op.inputs();
  if (held) {
    const Type ids = operands.size() == 2 ? module.type(operands[1]) : Type{};
    if (!ids.is_static() || ids.size() != move.count || (ids.dtype != DType::I32 && ids.dtype != DType::I64))
      fail("on rank {} it must have {} ids", *module.rank, move.count);
    operands.pop_back();
  }
  check_exchange_side(module, operands, move.dtype, held, "operand");
  check_exchange_side(module, op.results, move.dtype, move.result_shape(*module.rank), "result");
}

// `from` may start with a condition, which goes nowhere.
void check_handover(const Module& module, const Values& from, const Values& to) {
  for (size_t i = 0; i < to.size(); ++i) {
    const Value& given = module.value(from[from.size() - to.size() + i]);
    const Value& taker = module.value(to[i]);
    if (!compatible(given.type, taker.type)) {
      fail("%{} is {}, and cannot become %{}, which is {}", given.name, to_string(given.type), taker.name,
           to_string(taker.type));
    }
  }
}

}  // namespace

void check_local_port(const Value& value, int rank) {
  const Type global{value.type.dtype, value.global_shape, value.type.kind};
  check_sharding(*value.sharding, global);
  element_count(global.shape);
  const std::optional<Shape> held =
      global.is_static() ? local_shape(global.shape, {*value.sharding}, rank) : global.shape;
  if (value.sharding->mesh->position_of(rank) < 0 || held != value.type.shape) {
    fail("%{} is {}, which is not what rank {} holds of {} {}", value.name, to_string(value.type), rank,
         to_string(global), to_string(*value.sharding));
  }
}

void check_exchange_types(const Module& module, const Op& op) {
  if (op.def->has(kRoutesRows)) return check_routed_types(module, op);
  const DType dtype = op.attrs.dtype("dtype");
  const Move move = Move::from_attrs(op.attrs, dtype);
  check_exchange_side(module, op.operands, dtype, local_shape(move.shape(), {move.from()}, *module.rank),
                      "operand");
  check_exchange_side(module, op.results, dtype, local_shape(move.shape(), move.to(), *module.rank),
                      "result");
}

void check_handovers(const Module& module, const Op& op) {
  for (const Block& region : op.regions) {
    const Values& yielded = region.ops.back().operands;
    check_handover(module, yielded, op.results);
    if (!op.is(OpKind::While)) continue;
    check_handover(module, yielded, region.arguments);
    check_handover(module, op.operands, region.arguments);
    check_handover(module, op.operands, op.results);
    check_handover(module, region.arguments, op.results);
  }
}

}  // namespace pirogue
