#pragma once

#include <compare>
#include <functional>
#include <vector>

#include "ir/sharding/move.h"

namespace pirogue {

// What a choice costs. The members are compared in order, so each later one only breaks ties.
struct Cost {
  double bytes = 0;  // received, summed over ranks; a double, so that no sum overflows
  int collectives = 0;
  double work = 0;  // the elements that the busiest rank touches
  int local_moves = 0;

  Cost& operator+=(const Cost& other);
  friend Cost operator+(Cost a, const Cost& b) { return a += b; }
  auto operator<=>(const Cost&) const = default;
};

// A way from one sharding to a distribution: a move to each stop, then one to the target.
struct Route {
  std::vector<Sharding> stops;
  Cost cost;
};

// The route that moves the fewest bytes. Data that is not partial always goes in one move, in which each
// rank receives just what it lacks. Partial data may be cheaper to reduce in shares first.
Route cheapest_route(const Type& type, const Sharding& from, const Distribution& to);

// The same for a caller that keeps count of the bytes that single moves of this type take.
using MoveBytes = std::function<double(const Sharding& from, const Distribution& to)>;
Route cheapest_route(const Type& type, const Sharding& from, const Distribution& to,
                     const MoveBytes& bytes_of);

// The bytes of the reduce-scatter that a partial value still owes.
double owed_bytes(const Type& type, const Sharding& sharding);

}  // namespace pirogue
