#include "passes/spmd/copies.h"

#include <algorithm>

#include "passes/expansion.h"

namespace pirogue {

void Copies::expect(ValueId value, DistributionId distribution) {
  std::vector<Need>& needs = expected_[value];
  const auto known = std::ranges::find(needs, distribution, &Need::distribution);
  ++(known != needs.end() ? *known : needs.emplace_back(Need{distribution, 0})).readers;
}

Cost Copies::expected_cost(ValueId value, DistributionId distribution) {
  Cost best = table_.cost(value, distribution_of(value), distribution);
  for (const auto& [other, readers] : expected_[value]) {
    if (other == distribution || !table_[other].has_windows())
      best = std::min(best, table_.cost(value, other, distribution));
  }
  return best;
}

Copies::Copy Copies::nearest_made(ValueId value, DistributionId distribution) {
  Copy best{distribution_of(value), value};
  for (const Copy& copy : copies_[value]) {
    if (copy.distribution == distribution) return copy;
    if (table_[copy.distribution].has_windows()) continue;
    if (table_.cost(value, copy.distribution, distribution) <
        table_.cost(value, best.distribution, distribution))
      best = copy;
  }
  return best;
}

// If a later reader needs a distribution from which this one is free, that move is made now and serves both.
Copies::Copy Copies::nearest(ValueId value, DistributionId distribution, Block& block,
                             const Location& location) {
  const Copy best = nearest_made(value, distribution);
  if (table_.cost(value, best.distribution, distribution).bytes == 0) return best;
  DistributionId widest = distribution;
  for (const auto& [other, readers] : expected_[value]) {
    const bool holds_all = !table_[other].has_windows() && table_.sharding(other).partial.empty();
    if (holds_all && table_.cost(value, other, widest).bytes == 0) widest = other;
  }
  if (widest == distribution) return best;
  return {widest, travel(value, nearest_made(value, widest), widest, kNoValue, block, location)};
}

ValueId Copies::travel(ValueId value, Copy from, DistributionId to, ValueId result, Block& block,
                       const Location& location) {
  std::vector<DistributionId> legs;
  for (const Sharding& stop : table_.route(value, from.distribution, to).stops)
    legs.push_back(table_.id_of({stop}));
  legs.push_back(to);
  ValueId at = from.value;
  for (const DistributionId leg : legs) {
    ValueId next = leg == to ? result : kNoValue;
    if (next == kNoValue) {
      next = module_.add_value(module_.type(value), module_.value(value).name);
      module_.value(next).sharding = table_.sharding(leg);
      module_.value(next).derived = true;
    }
    const bool windowed = table_[leg].has_windows();
    Op op = forwarding_op(windowed ? "fetch_window" : "reshard", at, next, location);
    if (windowed) op.attrs.set("windows", table_[leg].encoded_windows());
    block.ops.push_back(std::move(op));
    copies_[value].push_back({leg, next});
    made_.push_back(value);
    at = next;
  }
  return at;
}

ValueId Copies::obtain(ValueId value, DistributionId distribution, Block& block, const Location& location) {
  if (const auto partial = stands_for_.find(value); partial != stands_for_.end()) value = partial->second;
  if (distribution_of(value) == distribution || !module_.type(value).is_static()) return value;
  const Copy from = nearest(value, distribution, block, location);
  return from.distribution == distribution ? from.value
                                           : travel(value, from, distribution, kNoValue, block, location);
}

// An all-reduce whose readers each want only a share is cheaper as their reduce-scatters.
bool Copies::is_worth_skipping(ValueId result, ValueId value) {
  if (module_.value(value).sharding->partial.empty() || expected_[result].empty()) return false;
  const std::vector<Need>& needs = expected_[result];
  double direct = 0;
  for (const Need& need : needs)
    direct += table_.cost(value, distribution_of(value), need.distribution).bytes;
  return std::ranges::count(needs, distribution_of(result), &Need::distribution) == 0 &&
         direct < table_
                      .cost(value, nearest_made(value, distribution_of(result)).distribution,
                            distribution_of(result))
                      .bytes;
}

void Copies::define(ValueId result, ValueId value, Block& block, const Location& location) {
  if (const auto partial = stands_for_.find(value); partial != stands_for_.end()) value = partial->second;
  const DistributionId distribution = distribution_of(result);
  if (is_worth_skipping(result, value)) {
    // Nothing will read it, so it is dropped with the other dead ops.
    block.ops.push_back(forwarding_op("reshard", value, result, location));
    stands_for_[result] = value;
    std::vector<Need>& expected = expected_[value];
    const auto mine = std::ranges::find(expected, distribution, &Need::distribution);
    if (mine != expected.end() && --mine->readers == 0) expected.erase(mine);
    return;
  }
  travel(value, nearest(value, distribution, block, location), distribution, result, block, location);
}

void Copies::forget_since(size_t mark) {
  for (; made_.size() > mark; made_.pop_back()) copies_[made_.back()].pop_back();
}

}  // namespace pirogue
