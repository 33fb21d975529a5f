#pragma once

#include <span>

#include "passes/buffer_assignment.h"

namespace pirogue {

// Runs a `while` on any executor, which copies values with `transfer(from, to)`, reads a condition with
// `is_true`, and runs the body with `run_turn`.
//
// The values pass through the results between turns, so the body may yield its arguments in any order. Those
// that it updates in place are copied only before the first turn and after the last.
template <class Transfer, class IsTrue, class RunTurn>
void run_while(const Op& op, const BufferAssignment& memory, const Transfer& transfer, const IsTrue& is_true,
               const RunTurn& run_turn) {
  const Block& body = op.regions[0];
  const std::span<const ValueId> yielded = std::span(body.ops.back().operands).subspan(1);
  const auto transfer_carried = [&](std::span<const ValueId> from, const Values& to, bool those_in_place) {
    for (size_t i = 0; i < to.size(); ++i) {
      if (memory.is_carried_in_place(body, i) == those_in_place)
        transfer(from.subspan(i, 1), std::span(to).subspan(i, 1));
    }
  };
  transfer(std::span(op.operands).subspan(1), op.results);
  if (!is_true(op.operands[0])) return;
  transfer_carried(op.results, body.arguments, true);
  do {
    transfer_carried(op.results, body.arguments, false);
    run_turn();
    transfer_carried(yielded, op.results, false);
  } while (is_true(body.ops.back().operands[0]));
  transfer_carried(yielded, op.results, true);
}

}  // namespace pirogue
