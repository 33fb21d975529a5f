#pragma once

#include <optional>
#include <vector>

#include "ir/attribute.h"
#include "ir/sharding/sharding.h"

namespace pirogue {

// What each rank holds of a tensor: its shard, or along some dims a window in place of its shard.
struct Distribution {
  Sharding sharding;
  // By dim, then by shard. No entry, or an empty one, leaves a dim to the sharding.
  std::vector<std::vector<Window>> windows;

  bool has_windows(size_t dim) const { return dim < windows.size() && !windows[dim].empty(); }
  bool has_windows() const;
  // The windows as an attribute holds them: runs of dim, shard, start, count and step.
  Ints encoded_windows() const;
  // The reverse. Fails on windows that do not fit the shape.
  static Distribution decode(Sharding sharding, const Ints& encoded_windows, const Shape& shape);
};

// The shape that `rank` holds; nothing if it is not in the mesh.
std::optional<Shape> local_shape(const Shape& shape, const Distribution& distribution, int rank);

// The indices along `dim` that its shard number `shard` holds.
Window window_of(const Shape& shape, const Distribution& distribution, size_t dim, int shard);
// The positions in `run` whose indices lie in `range`.
Range overlap(const Run& run, Range range);

}  // namespace pirogue
