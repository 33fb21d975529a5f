// Lists of tensors, which loops use to collect their steps. The items may differ in size, so what is read
// from a list has dynamic dims.

#include "ir/ops/support.h"

namespace pirogue {
namespace {

const Type& list_operand(const Signature& op) {
  if (op.operand(0).kind != ValueKind::List) fail("it needs a list, not {}", to_string(op.operand(0)));
  return op.operand(0);
}

void require_place(const Signature& op, int operand) {
  require_domain(op, operand, Domain::Index);
  require_count(op, operand, 1, "i");
}

Types infer_create_array(const Signature& op) {
  const int64_t rank = op.attrs.integer("item_rank");
  if (rank < 0 || rank > kMaxRank) fail("an item cannot have {} dims", rank);
  return {{op.attrs.dtype("dtype"), Shape(rank, kDynamic), ValueKind::List}};
}

Types infer_array_write(const Signature& op) {
  list_operand(op);
  require_domain(op, 1, Domain::Any);
  require_same_dtype(op, 0, 1);
  require_place(op, 2);
  return {{op.operand(1).dtype, Shape(op.operand(1).rank(), kDynamic), ValueKind::List}};
}

Types infer_array_read(const Signature& op) {
  require_place(op, 1);
  return {{list_operand(op).dtype, Shape(op.operand(0).rank(), kDynamic)}};
}

Types infer_array_length(const Signature& op) {
  list_operand(op);
  return {{DType::I64, {1}}};
}

Types infer_array_to_tensor(const Signature& op) {
  const int rank = list_operand(op).rank() + (op.attrs.flag("use_stack") ? 1 : 0);
  return {{op.operand(0).dtype, Shape(rank, kDynamic)}, {DType::I32, {kDynamic}}};
}

}  // namespace

void declare_list_ops(OpDefs& ops) {
  ops.push_back({
      .name = "create_array",
      .summary = "An empty list. `item_rank` tells the ops that read it in a loop how many dims its items "
                 "will have.",
      .attrs = {{"dtype", AttrKind::DType, DType::F32}, {"item_rank", AttrKind::Int, 0}},
      .infer = infer_create_array,
  });
  ops.push_back({
      .name = "array_write",
      .summary = "The list with x as item i, which may be one past its last.",
      .operands = {"array", "x", "i"},
      .infer = infer_array_write,
  });
  ops.push_back({
      .name = "array_read",
      .summary = "Item i of a list.",
      .operands = {"array", "i"},
      .infer = infer_array_read,
  });
  ops.push_back({
      .name = "array_length",
      .summary = "How many items a list has, as i64[1].",
      .operands = {"x"},
      .infer = infer_array_length,
  });
  ops.push_back({
      .name = "array_to_tensor",
      .summary =
          "The items of a list, concatenated or with `use_stack` stacked along `axis`, and the size of each "
          "along it.",
      .operands = {"x"},
      .attrs = {{"axis", AttrKind::Int, 0}, {"use_stack", AttrKind::Bool, false}},
      .infer = infer_array_to_tensor,
  });
}

}  // namespace pirogue
