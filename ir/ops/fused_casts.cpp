// Casts between f32 and 16 bits, with their transposes, as one op.

#include "ir/ops/fused_casts.h"

#include "ir/ops/selection.h"
#include "ir/ops/support.h"

namespace pirogue {
namespace {

Types infer_fused_casts(const Signature& op) {
  if (!op.runtime_attrs.empty()) fail("its attributes must be constant");
  require_dense(op);
  const DType dtype = op.attrs.dtype("dtype");
  if (!is_fusable_cast(op.operand(0).dtype, dtype))
    fail("it cannot convert {} to {}", to_string(op.operand(0).dtype), to_string(dtype));
  int dims = 0;
  for (int i = 0; i < op.operand_count(); ++i) {
    require_same_dtype(op, 0, i);
    dims += op.operand(i).rank();
  }
  require_length(op, "perms", dims);
  Types results;
  for (int i = 0; i < op.operand_count(); ++i) {
    Type& result = results.emplace_back(Type{dtype});
    for (const int dim : cast_order(op, i)) result.shape.push_back(op.operand(i).shape[dim]);
  }
  return results;
}

}  // namespace

bool is_fusable_cast(DType from, DType to) {
  return (from == DType::F32 && is_half(to)) || (is_half(from) && to == DType::F32);
}

std::vector<int> cast_order(const Signature& op, int index) {
  auto first = op.attrs.ints("perms").begin();
  for (int i = 0; i < index; ++i) first += op.operand(i).rank();
  const int rank = op.operand(index).rank();
  return distinct_axes(Ints(first, first + rank), rank);
}

void declare_fused_casts_ops(OpDefs& ops) {
  ops.push_back({
      .name = "fused_casts",
      .summary = "Each operand, transposed and cast between f32 and 16 bits. `perms` has their `perm` lists, "
                 "end to end.",
      .operands = {"xs*"},
      .attrs = {{"dtype", AttrKind::DType}, {"perms", AttrKind::Ints}},
      .traits = kInternal,
      .infer = infer_fused_casts,
  });
}

}  // namespace pirogue
