#pragma once

#include <functional>

#include "ir/module.h"

namespace pirogue {

// Which op of the top level makes each value, and which read it, by their places.
struct DefUse {
  static constexpr int kNoOp = -1;

  explicit DefUse(const Module& module);

  std::vector<int> makers;                // by value; kNoOp inside a region
  std::vector<std::vector<int>> readers;  // by value, ascending, each once
  std::vector<Values> reads;              // by op, those of its regions too
};

// Fails unless completion has run.
void require_shardings(const Module& module);
// Calls `change` on each operand and attribute operand that is present.
void for_each_operand(Op& op, const std::function<void(ValueId&)>& change);
// A new value with the type and the sharding of `original`, named after it.
ValueId value_like(Module& module, ValueId original, std::string_view suffix);
// Sorts the ops of the top level by their times, and otherwise keeps their order.
void reorder(Module& module, const std::vector<double>& times);
// By value, whether it serves only to update states, with no product on the way: a gradient, for instance.
std::vector<bool> find_values_for_states(const Module& module);

// A weight of up to so many bytes is gathered once in a run, and kept.
inline constexpr int64_t kSmallWeight = 16 << 10;

}  // namespace pirogue
