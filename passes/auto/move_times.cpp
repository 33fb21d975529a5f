#include "passes/auto/move_times.h"

#include <algorithm>

namespace pirogue {

uint64_t MoveTimes::key_of(ValueId value, DistributionId from, DistributionId to) {
  constexpr int kDistributionBits = 22;
  const auto type = static_cast<uint64_t>(table_.type_id(value));
  return (type << kDistributionBits | static_cast<uint64_t>(from)) << kDistributionBits |
         static_cast<uint64_t>(to);
}

MoveTime MoveTimes::leg(ValueId value, DistributionId from, DistributionId to) {
  if (from == to) return {};
  const auto [entry, is_new] = legs_.try_emplace(key_of(value, from, to));
  const Type& type = model_.module().type(value);
  if (is_new)
    entry->second = model_.move_time(type.dtype, Move(type.shape, table_.sharding(from), table_[to]));
  return entry->second;
}

const MoveTimes::Trip& MoveTimes::trip(ValueId value, DistributionId from, DistributionId to) {
  const auto [entry, is_new] = trips_.try_emplace(key_of(value, from, to));
  Trip& trip = entry->second;
  const Type& type = model_.module().type(value);
  if (!is_new || from == to || !type.is_static()) return trip;
  // Routes share their legs, so each is worked out once.
  const Route route = cheapest_route(type, table_.sharding(from), table_[to], [&](auto& start, auto& end) {
    return leg(value, &start == &table_.sharding(from) ? from : table_.id_of({start}),
               &end == &table_[to] ? to : table_.id_of(end))
        .bytes;
  });
  trip.cost = route.cost;
  DistributionId at = from;
  for (size_t stop = 0; stop <= route.stops.size(); ++stop) {
    const DistributionId next = stop < route.stops.size() ? table_.id_of({route.stops[stop]}) : to;
    trip.legs.emplace_back(next, leg(value, at, next));
    at = next;
  }
  return trip;
}

bool MoveTimes::communicates(ValueId value, DistributionId from, DistributionId to) {
  return trip(value, from, to).cost.bytes > 0;
}

// An op cuts a window along a whole dim for itself, unless fetching just the window saves bytes.
DistributionId MoveTimes::without_needless_windows(ValueId value, DistributionId from, DistributionId need) {
  if (table_[need].windows.empty()) return need;
  const auto [entry, is_new] = plain_distributions_.try_emplace(need, need);
  if (is_new) {
    const Distribution& distribution = table_[need];
    const auto is_split = [](const std::vector<Window>& windows) { return windows.size() > 1; };
    if (std::none_of(distribution.windows.begin(), distribution.windows.end(), is_split))
      entry->second = table_.id_of({distribution.sharding});
  }
  const DistributionId plain = entry->second;
  if (plain == need) return need;
  const auto serves = [&](DistributionId earlier) {
    return table_[earlier].windows.empty() && !communicates(value, earlier, plain);
  };
  return serves(from) || std::any_of(needs_.begin(), needs_.end(), serves) ? plain : need;
}

MoveTimes::Copy MoveTimes::nearest_made(ValueId value, DistributionId distribution) {
  Copy best = copies_[0];
  for (size_t i = 1; i < copies_.size() && best.distribution != distribution; ++i) {
    const Copy& copy = copies_[i];
    if (copy.distribution == distribution || (table_[copy.distribution].windows.empty() &&
                                              trip(value, copy.distribution, distribution).cost <
                                                  trip(value, best.distribution, distribution).cost)) {
      best = copy;
    }
  }
  return best;
}

double MoveTimes::travel(ValueId value, Copy from, DistributionId to) {
  double seconds = 0;
  for (const auto& [distribution, time] : trip(value, from.distribution, to).legs) {
    from = {distribution, from.is_loaded && time.bytes == 0};
    if (!from.is_loaded) seconds += time.seconds;
    copies_.push_back(from);
  }
  return seconds;
}

double MoveTimes::seconds(ValueId value, DistributionId from, std::span<const DistributionId> needs) {
  needs_.clear();
  for (const DistributionId need : needs) needs_.push_back(without_needless_windows(value, from, need));
  copies_.assign(1, {from, model_.is_loaded(value)});
  double seconds = 0;
  for (const DistributionId need : needs_) {
    Copy source = nearest_made(value, need);
    if (source.distribution == need) continue;
    if (needs_.size() > 1 && communicates(value, source.distribution, need)) {
      DistributionId widest = need;
      for (const DistributionId other : needs_) {
        const bool holds_all = table_[other].windows.empty() && table_.sharding(other).partial.empty();
        if (holds_all && other != widest && !communicates(value, other, widest)) widest = other;
      }
      if (widest != need) {
        seconds += travel(value, nearest_made(value, widest), widest);
        source = {widest, false};
      }
    }
    seconds += travel(value, source, need);
  }
  return seconds;
}

}  // namespace pirogue
