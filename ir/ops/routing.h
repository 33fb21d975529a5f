#pragma once

#include "ir/sharding/rule.h"

namespace pirogue {

// Give `rule` the alternative in which the table and the rows are split alike, and only the rows that the ids
// name travel. For an op that looks rows up along `axis` of its operand `table`; the other operand has the
// ids.
void let_rows_be_fetched(Rule& rule, const Signature& op, int table, int axis);
// For one that puts rows into its result, along dim 0.
void let_rows_be_sent(Rule& rule, const Signature& op, Rule::SentRows operands);

// What `checked_index` or `checked_position` lets pass.
struct IndexCheck {
  explicit IndexCheck(const Signature& op);

  int64_t size;
  int64_t rows;  // that follow a position; -1 for an index
  int64_t lowest;
  int64_t highest;
};

}  // namespace pirogue
