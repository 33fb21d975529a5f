#pragma once

#include <cstdint>
#include <vector>

#include "interpreter/pieces.h"
#include "ir/module.h"

namespace pirogue::testing {

// A small seeded generator that gives the same numbers everywhere.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  // From `low` through `high`.
  int64_t between(int64_t low, int64_t high);
  bool one_in(int64_t count) { return between(1, count) == 1; }
  template <class T>
  const T& pick(const std::vector<T>& items) {
    return items[between(0, static_cast<int64_t>(items.size()) - 1)];
  }

 private:
  uint64_t state_;
};

// Values in [low, high). Floats are multiples of 1/8, so that they tie often and their partial sums are
// exact.
Tensor random_tensor(Random& random, const Type& type, double low, double high);

// One mesh, or two that are equal, overlapping, nested or disjoint.
std::vector<Mesh> random_meshes(Random& random);
Sharding random_sharding(Random& random, const std::vector<MeshRef>& meshes, const Type& type,
                         bool may_be_partial);

// `global` in pieces. Those of a partial sharding really differ, and only their reduction is `global`.
Pieces random_pieces(Random& random, const Tensor& global, const Sharding& sharding);

}  // namespace pirogue::testing
