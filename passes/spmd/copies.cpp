#include "passes/spmd/copies.h"

#include <algorithm>

#include "passes/expansion.h"

namespace pirogue {

void Copies::expect(ValueId value, LayoutId layout) {
  std::vector<Need>& needs = expected_[value];
  const auto known = std::ranges::find(needs, layout, &Need::layout);
  ++(known != needs.end() ? *known : needs.emplace_back(Need{layout, 0})).readers;
}

Cost Copies::expected_cost(ValueId value, LayoutId layout) {
  Cost best = table_.cost(value, layout_of(value), layout);
  for (const auto& [other, readers] : expected_[value]) {
    if (other == layout || !table_[other].has_windows())
      best = std::min(best, table_.cost(value, other, layout));
  }
  return best;
}

Copies::Copy Copies::nearest_made(ValueId value, LayoutId layout) {
  Copy best{layout_of(value), value};
  for (const Copy& copy : copies_[value]) {
    if (copy.layout == layout) return copy;
    if (table_[copy.layout].has_windows()) continue;
    if (table_.cost(value, copy.layout, layout) < table_.cost(value, best.layout, layout)) best = copy;
  }
  return best;
}

// If a later reader needs a layout from which this one is free, that move is made now and serves both.
Copies::Copy Copies::nearest(ValueId value, LayoutId layout, Block& block, const Location& location) {
  const Copy best = nearest_made(value, layout);
  if (table_.cost(value, best.layout, layout).bytes == 0) return best;
  LayoutId widest = layout;
  for (const auto& [other, readers] : expected_[value]) {
    const bool holds_all = !table_[other].has_windows() && table_.sharding(other).partial.empty();
    if (holds_all && table_.cost(value, other, widest).bytes == 0) widest = other;
  }
  if (widest == layout) return best;
  return {widest, travel(value, nearest_made(value, widest), widest, kNoValue, block, location)};
}

ValueId Copies::travel(ValueId value, Copy from, LayoutId to, ValueId result, Block& block,
                       const Location& location) {
  std::vector<LayoutId> legs;
  for (const Sharding& stop : table_.route(value, from.layout, to).stops)
    legs.push_back(table_.id_of({stop}));
  legs.push_back(to);
  ValueId at = from.value;
  for (const LayoutId leg : legs) {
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

ValueId Copies::obtain(ValueId value, LayoutId layout, Block& block, const Location& location) {
  if (const auto partial = stands_for_.find(value); partial != stands_for_.end()) value = partial->second;
  if (layout_of(value) == layout || !module_.type(value).is_static()) return value;
  const Copy from = nearest(value, layout, block, location);
  return from.layout == layout ? from.value : travel(value, from, layout, kNoValue, block, location);
}

// An all-reduce whose readers each want only a share is cheaper as their reduce-scatters.
bool Copies::is_worth_skipping(ValueId result, ValueId value) {
  if (module_.value(value).sharding->partial.empty() || expected_[result].empty()) return false;
  const std::vector<Need>& needs = expected_[result];
  double direct = 0;
  for (const Need& need : needs) direct += table_.cost(value, layout_of(value), need.layout).bytes;
  return std::ranges::count(needs, layout_of(result), &Need::layout) == 0 &&
         direct < table_.cost(value, nearest_made(value, layout_of(result)).layout, layout_of(result)).bytes;
}

void Copies::define(ValueId result, ValueId value, Block& block, const Location& location) {
  if (const auto partial = stands_for_.find(value); partial != stands_for_.end()) value = partial->second;
  const LayoutId layout = layout_of(result);
  if (is_worth_skipping(result, value)) {
    // Nothing will read it, so it is dropped with the other dead ops.
    block.ops.push_back(forwarding_op("reshard", value, result, location));
    stands_for_[result] = value;
    std::vector<Need>& expected = expected_[value];
    const auto mine = std::ranges::find(expected, layout, &Need::layout);
    if (mine != expected.end() && --mine->readers == 0) expected.erase(mine);
    return;
  }
  travel(value, nearest(value, layout, block, location), layout, result, block, location);
}

void Copies::forget_since(size_t mark) {
  for (; made_.size() > mark; made_.pop_back()) copies_[made_.back()].pop_back();
}

}  // namespace pirogue
