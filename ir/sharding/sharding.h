#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/type.h"
#include "pirogue/mesh.h"

namespace pirogue {

// Rank numbers stay below this.
inline constexpr int kMaxRanks = 65536;

using MeshRef = std::shared_ptr<const Mesh>;
// Indices into a mesh's axes.
using Axes = std::vector<int>;

enum class Reduction : uint8_t { Sum, Max, Min, Prod, And, Or };
std::string_view to_string(Reduction reduction);
std::optional<Reduction> find_reduction(std::string_view name);
// The scalar that leaves a value unchanged under `reduction`.
Tensor identity_of(Reduction reduction, DType dtype);

// How a global tensor lies on a mesh. It is replicated along the axes that are named nowhere.
struct Sharding {
  MeshRef mesh;
  std::vector<Axes> dims;                // the axes that split each dim, major first
  Axes partial;                          // ascending; the value is the reduction over these
  Reduction reduction = Reduction::Sum;  // Sum when nothing is partial

  static Sharding replicated(MeshRef mesh, int rank);
  bool is_replicated() const;
  // The dim that `axis` splits, or -1.
  int dim_of(int axis) const;
  bool is_partial(int axis) const;
  Sharding without_partial() const;
  bool operator==(const Sharding& other) const;
};

bool same_mesh(const MeshRef& a, const MeshRef& b);
// Fails if an axis is used twice, the dims are not the type's, or the type has no such reduction.
void check_sharding(const Sharding& sharding, const Type& type);
// "[dp, _] partial(sum: tp)".
std::string dims_string(const Sharding& sharding);
// "@m[dp, _] partial(sum: tp)".
std::string to_string(const Sharding& sharding);

// The indices from `begin` up to, not including, `end`.
struct Range {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t size() const { return end - begin; }
  bool operator==(const Range&) const = default;
};
using Box = std::vector<Range>;
Shape shape_of(const Box& box);

// A rank's place along each axis of a mesh.
using Coordinates = std::vector<int>;
Coordinates coordinates_at(const Mesh& mesh, int position);
int rank_at(const Mesh& mesh, const Coordinates& coordinates);

// How many pieces `axes` cut a dim into, and which of them lies at `coordinates`.
int shard_count(const Mesh& mesh, const Axes& axes);
int shard_index(const Mesh& mesh, const Axes& axes, const Coordinates& coordinates);
// Piece `index` of a dim. Each axis in turn cuts the piece before it, and first pieces take one more.
Range shard_range(int64_t size, const Mesh& mesh, const Axes& axes, int index);
// What `rank` holds of a tensor; nothing if it is not in the mesh.
std::optional<Box> box_of(const Shape& shape, const Sharding& sharding, int rank);

// `count` indices, `step` apart. The step may be negative, and is never zero.
struct Run {
  int64_t start = 0;
  int64_t count = 0;
  int64_t step = 1;
  bool operator==(const Run&) const = default;
};
// The indices along one dim that a rank reads; it holds them back to back, in this order.
using Window = std::vector<Run>;
int64_t size_of(const Window& window);

}  // namespace pirogue
