#include "ir/sharding/sharding.h"

#include <array>
#include <limits>

#include "ir/attribute.h"
#include "ir/support/error.h"

namespace pirogue {
namespace {

constexpr std::array<std::string_view, 6> kReductionNames = {"sum", "max", "min", "prod", "and", "or"};

std::string axis_names(const Mesh& mesh, const Axes& axes) {
  std::string text;
  for (const int axis : axes) text += (text.empty() ? "" : ", ") + mesh.axes()[axis].name;
  return text;
}

Attribute extreme_of(DType dtype, bool highest) {
  if (dtype == DType::Bool) return highest;
  if (dtype == DType::U8) return highest ? 255 : 0;
  if (!is_integer(dtype)) return std::numeric_limits<double>::infinity() * (highest ? 1 : -1);
  const int64_t largest = std::numeric_limits<int64_t>::max() >> (64 - 8 * byte_size(dtype));
  return highest ? largest : -largest - 1;
}

}  // namespace

std::string_view to_string(Reduction reduction) { return kReductionNames[static_cast<size_t>(reduction)]; }

std::optional<Reduction> find_reduction(std::string_view name) {
  const auto* found = std::find(kReductionNames.begin(), kReductionNames.end(), name);
  if (found == kReductionNames.end()) return std::nullopt;
  return static_cast<Reduction>(found - kReductionNames.begin());
}

Tensor identity_of(Reduction reduction, DType dtype) {
  if (reduction == Reduction::Max || reduction == Reduction::Min) {
    return scalar_of(extreme_of(dtype, reduction == Reduction::Min), dtype);
  }
  return scalar_of(reduction == Reduction::Prod || reduction == Reduction::And ? 1 : 0, dtype);
}

Sharding Sharding::replicated(MeshRef mesh, int rank) { return {std::move(mesh), std::vector<Axes>(rank)}; }

bool Sharding::is_replicated() const {
  return partial.empty() &&
         std::all_of(dims.begin(), dims.end(), [](const Axes& axes) { return axes.empty(); });
}

int Sharding::dim_of(int axis) const {
  for (size_t dim = 0; dim < dims.size(); ++dim) {
    if (std::find(dims[dim].begin(), dims[dim].end(), axis) != dims[dim].end()) return static_cast<int>(dim);
  }
  return -1;
}

bool Sharding::is_partial(int axis) const {
  return std::find(partial.begin(), partial.end(), axis) != partial.end();
}

Sharding Sharding::without_partial() const { return {mesh, dims}; }

bool Sharding::operator==(const Sharding& other) const {
  return dims == other.dims && partial == other.partial &&
         (partial.empty() || reduction == other.reduction) && same_mesh(mesh, other.mesh);
}

bool same_mesh(const MeshRef& a, const MeshRef& b) { return a == b || *a == *b; }

void check_sharding(const Sharding& sharding, const Type& type) {
  const auto& mesh_axes = sharding.mesh->axes();
  std::vector<bool> used(mesh_axes.size());
  const auto use = [&](const Axes& axes) {
    for (const int axis : axes) {
      if (axis < 0 || axis >= static_cast<int>(used.size()))
        fail("@{} has no axis {}", sharding.mesh->name(), axis);
      if (used[axis]) fail("the mesh axis '{}' is used twice in one sharding", mesh_axes[axis].name);
      used[axis] = true;
    }
  };
  for (const Axes& axes : sharding.dims) use(axes);
  use(sharding.partial);
  if (static_cast<int>(sharding.dims.size()) != type.rank()) {
    fail("the sharding {} has {} dims, but {} has {}", to_string(sharding), sharding.dims.size(),
         to_string(type), type.rank());
  }
  if (sharding.partial.empty()) return;
  if (!std::is_sorted(sharding.partial.begin(), sharding.partial.end()))
    fail("partial axes must be in mesh order");
  const Reduction kind = sharding.reduction;
  const bool logical = kind == Reduction::And || kind == Reduction::Or;
  const bool ordered = kind == Reduction::Max || kind == Reduction::Min;
  if ((logical && type.dtype != DType::Bool) || (ordered && is_complex(type.dtype))) {
    fail("a value of {} cannot be a partial {}", to_string(type.dtype), to_string(kind));
  }
}

std::string dims_string(const Sharding& sharding) {
  std::string text = "[";
  for (const Axes& axes : sharding.dims) {
    if (text.size() > 1) text += ", ";
    const std::string names = axis_names(*sharding.mesh, axes);
    text += axes.empty() ? "_" : axes.size() == 1 ? names : "(" + names + ")";
  }
  if (sharding.partial.empty()) return text + "]";
  return fmt::format("{}] partial({}: {})", text, to_string(sharding.reduction),
                     axis_names(*sharding.mesh, sharding.partial));
}

std::string to_string(const Sharding& sharding) {
  return "@" + sharding.mesh->name() + dims_string(sharding);
}

Shape shape_of(const Box& box) {
  Shape shape;
  for (const Range& range : box) shape.push_back(range.size());
  return shape;
}

Coordinates coordinates_at(const Mesh& mesh, int position) {
  Coordinates coordinates(mesh.axes().size());
  for (size_t axis = coordinates.size(); axis-- > 0;) {
    coordinates[axis] = position % mesh.axes()[axis].size;
    position /= mesh.axes()[axis].size;
  }
  return coordinates;
}

int rank_at(const Mesh& mesh, const Coordinates& coordinates) {
  int position = 0;
  for (size_t axis = 0; axis < coordinates.size(); ++axis) {
    position = position * mesh.axes()[axis].size + coordinates[axis];
  }
  return mesh.ranks()[position];
}

int shard_count(const Mesh& mesh, const Axes& axes) {
  int count = 1;
  for (const int axis : axes) count *= mesh.axes()[axis].size;
  return count;
}

int shard_index(const Mesh& mesh, const Axes& axes, const Coordinates& coordinates) {
  int index = 0;
  for (const int axis : axes) index = index * mesh.axes()[axis].size + coordinates[axis];
  return index;
}

Range shard_range(int64_t size, const Mesh& mesh, const Axes& axes, int index) {
  int64_t begin = 0;
  int below = shard_count(mesh, axes);
  for (const int axis : axes) {
    const int pieces = mesh.axes()[axis].size;
    below /= pieces;
    const int64_t piece = index / below % pieces;
    const int64_t extra = size % pieces;
    begin += piece * (size / pieces) + std::min(piece, extra);
    size = size / pieces + (piece < extra ? 1 : 0);
  }
  return {begin, begin + size};
}

std::optional<Box> box_of(const Shape& shape, const Sharding& sharding, int rank) {
  const Mesh& mesh = *sharding.mesh;
  const int position = mesh.position_of(rank);
  if (position < 0) return std::nullopt;
  const Coordinates coordinates = coordinates_at(mesh, position);
  Box box;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    const Axes& axes = sharding.dims[dim];
    box.push_back(shard_range(shape[dim], mesh, axes, shard_index(mesh, axes, coordinates)));
  }
  return box;
}

int64_t size_of(const Window& window) {
  int64_t size = 0;
  for (const Run& run : window) size += run.count;
  return size;
}

}  // namespace pirogue
