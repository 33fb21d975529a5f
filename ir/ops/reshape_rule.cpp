#include "ir/ops/reshape_rule.h"

#include <numeric>

#include "ir/emitter.h"

namespace pirogue {
namespace {

// Dims of the operand and of the result that hold the same elements, and no fewer do.
struct Group {
  Range from;
  Range to;
};

int64_t size_of(const Shape& shape, Range dims) {
  return element_count(std::span(shape).subspan(dims.begin, dims.size()));
}

// A dim of size 1 that has no partner is in no group, unless it lies inside one.
std::vector<Group> groups_of(const Shape& from, const Shape& to, const std::vector<bool>& dropped,
                             const std::vector<bool>& added) {
  const auto from_rank = static_cast<int64_t>(from.size());
  const auto to_rank = static_cast<int64_t>(to.size());
  std::vector<Group> groups;
  for (int64_t i = 0, j = 0; i < from_rank && j < to_rank;) {
    if (from[i] == 1 && (dropped[i] || to[j] != 1)) {
      ++i;
    } else if (to[j] == 1 && (added[j] || from[i] != 1)) {
      ++j;
    } else {
      Group group{{i, i + 1}, {j, j + 1}};
      while (size_of(from, group.from) != size_of(to, group.to)) {
        ++(size_of(from, group.from) < size_of(to, group.to) ? group.from : group.to).end;
      }
      groups.push_back(group);
      i = group.from.end;
      j = group.to.end;
    }
  }
  return groups;
}

// Gives both sides of a group the factors that they have in common, from the major end. Where two dims have
// none, their elements interleave, and what is left of the group cannot be split.
void add_common_factors(const Signature& op, Group group, Rule& rule) {
  const Shape& from = op.operand(0).shape;
  const Shape& to = op.result().shape;
  int64_t i = group.from.begin;
  int64_t j = group.to.begin;
  for (int64_t from_left = from[i], to_left = to[j];;) {
    const int64_t common = std::gcd(from_left, to_left);
    if (common == 1 && from_left != to_left) {
      rule.operands[0][i].push_back(rule.add_factor(from_left, FactorKind::Whole));
      rule.results[0][j].push_back(rule.add_factor(to_left, FactorKind::Whole));
      return;
    }
    const int factor = rule.add_factor(common);
    rule.operands[0][i].push_back(factor);
    rule.results[0][j].push_back(factor);
    from_left /= common;
    to_left /= common;
    while (from_left == 1 && ++i < group.from.end) from_left = from[i];
    while (to_left == 1 && ++j < group.to.end) to_left = to[j];
    if (i == group.from.end) return;
  }
}

// A group as rows: the elements under one index of its first dim, in the operand and in the result.
struct Rows {
  int64_t result_dim;
  int64_t from_length;
  int64_t to_length;

  Range covering(Range range) const {
    return {range.begin * to_length / from_length, (range.end * to_length + from_length - 1) / from_length};
  }
};

// A rank holds whole rows of the operand, of which the first and the last may reach beyond its result.
Values trim_rows(Emitter& emitter, ValueId x, const std::vector<Rows>& groups, const Box& result) {
  Ints held;
  Ints axes;
  Ints starts;
  Ints ends;
  for (const Rows& rows : groups) {
    const Range wanted = result[rows.result_dim];
    const Range covering = rows.covering(wanted);
    axes.push_back(static_cast<int64_t>(held.size()));
    held.push_back(covering.size() * rows.from_length);
    starts.push_back(wanted.begin * rows.to_length - covering.begin * rows.from_length);
    ends.push_back(starts.back() + wanted.size() * rows.to_length);
  }
  x = emitter.emit("reshape", {x}, {{"shape", held}});
  x = emitter.emit("slice", {x}, {{"axes", axes}, {"starts", starts}, {"ends", ends}});
  return {emitter.emit("reshape", {x}, {{"shape", shape_of(result)}})};
}

Rule moving_data(const Signature& op) {
  Rule rule = Rule::whole(op);
  rule.linear = {{0}};
  rule.only_moves_data = true;
  return rule;
}

// For shards that do not line up, as when 10 rows over 4 ranks are flattened: the split stays on each group's
// first dim, and ranks fetch the rows at their borders.
Rule by_windows(const Signature& op, const std::vector<Group>& groups) {
  const Shape& from = op.operand(0).shape;
  const Shape& to = op.result().shape;
  Rule rule = moving_data(op);
  std::vector<Rows> all_rows;
  for (const Group& group : groups) {
    const int64_t size = size_of(from, group.from);
    const Rows rows{group.to.begin, size / from[group.from.begin], size / to[group.to.begin]};
    const int factor = rule.add_factor(to[group.to.begin], FactorKind::Windowed);
    rule.factors[factor].window = [rows](int /*operand*/, Range range) {
      return Window{{rows.covering(range).begin, rows.covering(range).size()}};
    };
    rule.operands[0][group.from.begin] = rule.results[0][group.to.begin] = {factor};
    all_rows.push_back(rows);
  }
  rule.localize = [all_rows](LocalOp& local) {
    local.expansion = [all_rows, x = local.operands[0], box = local.results[0]](Emitter& emitter) {
      return trim_rows(emitter, x, all_rows, box);
    };
  };
  return rule;
}

}  // namespace

Rule reshape_rule(const Signature& op, const std::vector<bool>& dropped, const std::vector<bool>& added) {
  const Shape& from = op.operand(0).shape;
  const Shape& to = op.result().shape;
  Rule rule = moving_data(op);
  rule.localize = [](LocalOp& local) {
    local.name = "reshape";
    local.attrs = {{"shape", shape_of(local.results[0])}};
  };
  if (op.result().size() == 0) return rule;
  const std::vector<Group> groups = groups_of(from, to, dropped, added);
  for (const Group& group : groups) add_common_factors(op, group, rule);
  const auto regroups = [](const Group& group) { return group.from.size() > 1 || group.to.size() > 1; };
  if (std::any_of(groups.begin(), groups.end(), regroups))
    rule.alternative = std::make_shared<Rule>(by_windows(op, groups));
  return rule;
}

}  // namespace pirogue
