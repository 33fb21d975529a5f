#include "passes/nesting.h"

#include "ir/move.h"
#include "ir/ops/declare.h"

namespace pirogue {
namespace {

// Notes the operand if, as the box at `start`, it is one stretch of `whole`.
void add_if_unbroken(const Module& module, ValueId operand, const Shape& start, const Type& whole,
                     std::vector<Nest>& nests) {
  const Type& part = module.type(operand);
  if (part.size() == 0 || part.dtype != whole.dtype) return;
  int64_t first = 0, last = 0;
  for (int dim = 0; dim < whole.rank(); ++dim) {
    first = first * whole.shape[dim] + start[dim];
    last = last * whole.shape[dim] + start[dim] + part.shape[dim] - 1;
  }
  if (last - first + 1 == part.size())
    nests.push_back({operand, first * static_cast<int64_t>(byte_size(whole.dtype))});
}

}  // namespace

std::vector<Nest> nests_of(const Module& module, const Op& op) {
  std::vector<Nest> nests;
  const Type& result = module.type(op.results[0]);
  if (op.name == "concat") {
    const int axis = wrap_axis(op.attrs.integer("axis"), result.rank());
    Shape start(result.rank());
    for (const ValueId operand : op.operands) {
      if (module.type(operand).rank() != result.rank()) return {};
      add_if_unbroken(module, operand, start, result, nests);
      start[axis] += module.type(operand).shape[axis];
    }
  } else if (op.name == "send_recv" && !op.inputs().empty() && !op.attrs.ints("windows").empty()) {
    const Move move = Move::from_attrs(op.attrs, result.dtype);
    if (move.adds_partial() || !move.reduced_axes().empty()) return {};
    const int rank = module.rank.value_or(0);
    for (const Piece& piece : move.pieces_for(rank)) {
      if (piece.holders == std::vector{rank} && piece.extent == module.type(op.operands[0]).shape &&
          piece.holder_step == Shape(result.rank(), 1))
        add_if_unbroken(module, op.operands[0], piece.start, result, nests);
    }
  }
  return nests;
}

}  // namespace pirogue
